"""What a drill prints."""

import time
from collections import Counter
from collections.abc import Iterable

MAX_SHOWN = 10


class DrillReport:
    def __init__(self, title: str) -> None:
        self.began, self.has_violations = time.monotonic(), False
        print(f"\n{title}", flush=True)

    def log(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:6.0f} s  {text}", flush=True)

    def count(self, what: str, each: Iterable[str]) -> None:
        counts = Counter(each)
        breakdown = ", ".join(f"{number:,} {name}" for name, number in counts.most_common())
        self.log(f"{counts.total():,} {what}: {breakdown}")

    def check(self, invariant: str, violations: Iterable[str]) -> None:
        found = list(violations)
        self.has_violations |= bool(found)
        print(f"{'VIOLATED' if found else 'holds':>8}  {invariant}", flush=True)
        more = [f"and {len(found) - MAX_SHOWN:,} more"] if len(found) > MAX_SHOWN else []
        for text in found[:MAX_SHOWN] + more:
            print(f"{'':12}{text}", flush=True)
