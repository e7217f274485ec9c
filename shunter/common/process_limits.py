"""A process's umask and soft resource limits, as they carry over to a job or a step."""

import os
import resource
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

NAMES = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
NUMBERS = {name: getattr(resource, f"RLIMIT_{name.upper()}") for name in NAMES}
UNLIMITED = -1
MAX_VARIABLE_BYTES = 128 * 1024 - 1
"""The longest `NAME=VALUE` that Linux passes to a program."""

Limits = Mapping[str, int]


def current_umask() -> int:
    os.umask(found := os.umask(0o077))
    return found


@contextmanager
def umask(wanted: int | None) -> Iterator[None]:
    before = os.umask(current_umask() if wanted is None else wanted)
    try:
        yield
    finally:
        os.umask(before)


def soft_limits() -> dict[str, int]:
    return {name: _soft_and_hard(name)[0] for name in NAMES}


def is_imposed(name: str) -> bool:
    """Return whether this machine caps the limit where it stands, so the user cannot raise it."""
    soft, hard = _soft_and_hard(name)
    return soft == hard != UNLIMITED


def apply(limits: Limits) -> None:
    """Set soft limits, each no higher than the hard limit that this machine has."""
    for name, wanted in limits.items():
        _, hard = _soft_and_hard(name)
        is_too_high = hard != UNLIMITED and not 0 <= wanted <= hard
        soft = hard if is_too_high else wanted
        resource.setrlimit(NUMBERS[name], (_for_python(soft), _for_python(hard)))


def _soft_and_hard(name: str) -> tuple[int, int]:
    # RLIM_INFINITY is -1 up to Python 3.14, and 2**64 - 1 from 3.15.
    soft, hard = (
        UNLIMITED if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(NUMBERS[name])
    )
    return soft, hard


def _for_python(limit: int) -> int:
    return resource.RLIM_INFINITY if limit == UNLIMITED else limit
