import math
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = "s"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def misses(self) -> bool:
        return not (self.at_least or 0) <= self.value <= (self.at_most or math.inf)

    def __str__(self) -> str:
        verdict = "MISSES" if self.misses else "meets"
        goal = self.at_most or self.at_least
        target = f"  {verdict} the target of {goal:,}" if goal else ""
        decimals = 0 if isinstance(self.value, int) or self.value >= 100 else 3
        return f"{self.name:<62}{self.value:12,.{decimals}f} {self.unit}{target}"
