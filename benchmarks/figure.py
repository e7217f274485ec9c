from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    seconds: float
    at_most: float | None = None

    @property
    def misses(self) -> bool:
        return self.at_most is not None and self.seconds > self.at_most

    def __str__(self) -> str:
        verdict = "MISSES" if self.misses else "meets"
        target = f"  {verdict} the target of {self.at_most} s" if self.at_most else ""
        return f"{self.name:<58}{self.seconds:8.3f} s{target}"
