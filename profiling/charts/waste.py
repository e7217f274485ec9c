"""A bar chart of the users whose jobs left the most idle."""

from collections.abc import Sequence
from typing import Any

from core import charts, words


def bars(users: Sequence[tuple[str, float]], unit: str) -> dict[str, Any] | None:
    if not users:
        return None
    places, hours = list(range(len(users))), [amount for _, amount in users]
    bar = charts.bar(
        x=hours,
        y=places,
        orientation="h",
        text=[words.rounded(amount) for amount in hours],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
        marker={"color": charts.colour("queued")},
    )
    return charts.figure(
        [bar],
        height=70 + 28 * len(users),
        margin={"r": 50},
        xaxis={"title": charts.title(f"Idle {unit}"), "fixedrange": True},
        yaxis=charts.named_rows([name for name, _ in users]),
    )
