"""How full a pool was, and how deep its queue, over time."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import Any

from core import charts
from scheduler.queries.load import LABELS
from scheduler.queries.pool_history import PoolHistory, Step

LINES = {"gpus": (1, "solid"), "cpus": (2, "dash"), "memory_mb": (0, "dot")}


def use(history: PoolHistory, zone: tzinfo) -> dict[str, Any] | None:
    def percent(name: str) -> Callable[[Step], float | None]:
        return lambda s: 100 * s.held[name] / s.offered[name] if s.offered.get(name) else None

    traces = [
        _line(history, zone, percent(name), LABELS[name], color=charts.series(n), dash=dash)
        for name, (n, dash) in LINES.items()
        if name in history.in_use
    ]
    return _figure(traces, {"ticksuffix": "%", "title": charts.title("Held by jobs")})


def depth(history: PoolHistory, zone: tzinfo) -> dict[str, Any] | None:
    traces = [
        _line(history, zone, lambda s: s.max_queued, "Most", color=charts.EDGE, width=1),
        _line(history, zone, lambda s: s.queued, "Mean", color=charts.colour("queued")),
    ]
    return _figure(traces if history.steps else [], {"title": charts.title("Queued jobs")})


def _line(
    history: PoolHistory,
    zone: tzinfo,
    value: Callable[[Step], float | None],
    name: str,
    **line: Any,
) -> charts.Trace:
    """Draw a point for each step, and leave a gap where none was sampled."""
    length = timedelta(seconds=history.step_s)
    gaps: dict[datetime, float | None] = {step.start + length: None for step in history.steps[:-1]}
    points = sorted((gaps | {step.start: value(step) for step in history.steps}).items())
    return charts.scatter(
        x=[f"{at.astimezone(zone):%Y-%m-%d %H:%M}" for at, _ in points],
        y=[level for _, level in points],
        name=name,
        mode="lines+markers",
        line={"width": 1.5} | line,
        marker={"size": 3},  # A step between two gaps has no line.
    )


def _figure(traces: list[charts.Trace], yaxis: dict[str, Any]) -> dict[str, Any] | None:
    if not traces:
        return None
    return charts.figure(
        traces,
        height=240,
        showlegend=True,
        hovermode="x unified",
        xaxis={"type": "date"},
        yaxis=yaxis | {"rangemode": "tozero", "hoverformat": ",.1f"},
    )
