"""Messages and hops at each tree width."""

from collections.abc import Mapping, Sequence
from typing import Any

from core import charts

SERIES = [
    ("controller_messages", "From the controller", "running", "square"),
    ("most_relay_messages", "Most from one relay", "queued", "diamond"),
    ("hops", "Hops", "succeeded", "circle"),
]


def widths(rows: Sequence[Mapping[str, Any]], checked: int) -> dict[str, Any]:
    xs = list(range(len(rows)))
    traces = [
        charts.scatter(
            x=xs,
            y=[row[key] or None for row in rows],
            name=name,
            mode="lines+markers",
            line={"color": charts.colour(colour), "width": 1.5},
            marker={"symbol": symbol, "size": 8},
        )
        for key, name, colour, symbol in SERIES
    ]
    most = max(row[key] for row in rows for key, *_ in SERIES)
    steps = (1, 2, 5) if most <= 200 else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps]
    here = next(x for x in xs if rows[x]["tree_width"] == checked)
    return charts.figure(
        traces,
        height=290,
        showlegend=True,
        hovermode="x unified",
        shapes=[
            {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x0": here - 0.3, "x1": here + 0.3}
            | {"layer": "below", "fillcolor": charts.LINE, "line": {"width": 0}}
        ],
        xaxis={
            "title": charts.title("TreeWidth (this check's is shaded)"),
            "tickvals": xs,
            "ticktext": [
                f"{row['tree_width']}{'' if row['passed'] else '<br>fails'}" for row in rows
            ],
            "showgrid": False,
            "fixedrange": True,
        },
        yaxis={"type": "log", "tickvals": ticks, "tickformat": ",d", "fixedrange": True},
    )
