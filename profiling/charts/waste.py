"""A bar chart of the users whose jobs left the most idle."""

from collections.abc import Sequence
from typing import Any

from core import charts, words


def bars(users: Sequence[tuple[str, float]], unit: str) -> dict[str, Any] | None:
    if not users:
        return None
    rows = [(name, hours, words.rounded(hours)) for name, hours in users]
    return charts.labelled_bars(rows, f"Idle {unit}")
