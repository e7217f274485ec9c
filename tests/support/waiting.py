import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(
    check: Callable[[], T | None], what: str = "", timeout_s: float = 180, every_s: float = 0.05
) -> T:
    """Polls `check`, and returns its first true result. The timeout only guards against a hang."""
    deadline = time.monotonic() + timeout_s
    while not (answer := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or check}"
        time.sleep(every_s)
    return answer
