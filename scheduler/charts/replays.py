"""How long jobs waited, under each policy."""

import math
from collections.abc import Sequence
from typing import Any

from core import charts
from core.words import duration
from scheduler.models import Policy

TICKS = {1: "0–1 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86_400: "1 d", 864_000: "10 d"}
MAX_NARROW_GAPS = 5
"""At a phone's width, ticks are at least the axis's length over this apart."""
DASHES = {"strict": "dash", "backfill": "solid", "fcfs": "dashdot", "short_first": "longdash"}


def named(policy: str) -> str:
    return str(Policy(policy).label) if policy in Policy.values else "As it really ran"


def wait_curves(rows: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    traces = [_curve(row, place) for place, row in enumerate(rows) if row["jobs"]]
    if not traces:
        return None
    longest = max(60, *(trace["x"][-1] for trace in traces))
    decades = math.log10(longest) + 0.1
    return charts.figure(
        traces,
        height=360,
        showlegend=True,
        xaxis={
            "type": "log",
            "title": charts.title("Wait"),
            "range": [-0.05, decades],
            "tickangle": 0,
            "ticklabelstandoff": 6,
            **_ticks(min_gap=0),
        },
        meta={"narrow_xaxis": _ticks(min_gap=decades / MAX_NARROW_GAPS)},
        yaxis={"range": [0, 102], "ticksuffix": "%", "title": charts.title("Jobs started by then")},
    )


def mean_waits(rows: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Draw a bar for each row, by its `label`."""
    if not (rows := [row for row in rows if row["jobs"]]):
        return None
    unit, unit_s = charts.time_unit(max(row["mean_wait_s"] for row in rows))
    bars = [(r["label"], r["mean_wait_s"] / unit_s, duration(r["mean_wait_s"])) for r in rows]
    return charts.labelled_bars(bars, f"Mean wait ({unit})")


def _ticks(*, min_gap: float) -> dict[str, Any]:
    """Choose ticks that are at least `min_gap` powers of ten apart."""
    kept: list[int] = []
    for seconds in TICKS:
        if not kept or math.log10(seconds / kept[-1]) >= min_gap:
            kept.append(seconds)
    return {"tickvals": kept, "ticktext": [TICKS[seconds] for seconds in kept]}


def _curve(row: dict[str, Any], place: int) -> charts.Trace:
    policy, waits = row["policy"], row["wait_percentiles_s"]
    number = Policy.values.index(policy) + 1 if policy in Policy.values else 0
    if "change" in row:
        number = len(Policy) + place - 1
    # A log axis has no place for no wait, so the curve begins with the share that had none.
    first = max((n for n, wait in enumerate(waits) if wait <= 1), default=0)
    return charts.scatter(
        x=[max(wait, 1) for wait in waits[first:]],
        y=list(range(first, len(waits))),
        mode="lines" if first < len(waits) - 1 else "markers",
        name=row.get("change") or named(policy),
        line={"color": charts.series(number), "dash": DASHES.get(policy, "dot"), "width": 2},
        hoverinfo="text",
        hovertext=[f"{n}% within {duration(wait)}" for n, wait in enumerate(waits)][first:],
    )
