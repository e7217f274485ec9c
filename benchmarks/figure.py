import math
from typing import NamedTuple


class Figure(NamedTuple):
    """One measurement, and its target if it has one. Revisions are compared by its name."""

    name: str
    value: float
    unit: str = "s"
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool = False

    @property
    def misses(self) -> bool:
        at_most = math.inf if self.at_most is None else self.at_most
        return not (self.at_least or 0) <= self.value <= at_most

    def __str__(self) -> str:
        verdict = "MISSES" if self.misses else "meets"
        goal = self.at_least if self.at_most is None else self.at_most
        target = "" if goal is None else f"  {verdict} the target of {goal:,}"
        return f"{self.name:<62}{column(self.value)} {self.unit}{target}"


def column(value: float | None) -> str:
    """Formats a value 12 characters wide."""
    if value is None:
        return f"{'-':>12}"
    decimals = 0 if isinstance(value, int) or value >= 100 else 3
    return f"{value:12,.{decimals}f}"
