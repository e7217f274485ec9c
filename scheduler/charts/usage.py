"""Hours held and used, and waits, as bars."""

from collections.abc import Sequence
from typing import Any

from core import charts
from core.words import duration, rounded
from scheduler.queries.usage.reports import Row

MAX_BARS = 12
DATES = {"type": "date", "showgrid": False, "tickformat": "%-d %b", "hoverformat": "%a %-d %b %Y"}
Figure = dict[str, Any]


def by_day(days: Sequence[Row], resource: str) -> Figure:
    """`resource` is `cpu` or `gpu`."""
    dates = [day.name for day in days]
    traces = [charts.bar(x=dates, y=hours, **look) for hours, look in _parts(days, resource)]
    return charts.figure(
        traces,
        height=220,
        **_stacked(),
        hovermode="x unified",
        xaxis=_dates(days),
        yaxis={"title": charts.title(f"{resource.upper()}-hours"), "hoverformat": ",.1f"},
    )


def waits_by_day(days: Sequence[Row]) -> Figure | None:
    if not (longest_s := max(day.mean_wait_s or 0 for day in days)):
        return None
    unit, unit_s = charts.time_unit(longest_s)
    bar = charts.bar(
        x=[day.name for day in days],
        y=[(day.mean_wait_s or 0) / unit_s for day in days],
        marker={"color": charts.colour("queued")},
        hoverinfo="x+text",
        hovertext=[f"{duration(day.mean_wait_s or 0)}, of {day.starts:,} starts" for day in days],
    )
    yaxis = {"title": charts.title(f"Mean wait ({unit})")}
    return charts.figure([bar], height=220, xaxis=_dates(days), yaxis=yaxis)


def largest(rows: Sequence[Row], resource: str) -> Figure:
    rows = rows[:MAX_BARS]
    places = list(range(len(rows)))
    traces = [
        charts.bar(x=hours, y=places, orientation="h", hoverinfo="text+name", **look)
        | {"hovertext": list(map(rounded, hours))}
        for hours, look in _parts(rows, resource)
    ]
    return charts.figure(
        traces,
        height=max(100 + 26 * len(rows), 220),
        **_stacked(),
        xaxis={"title": charts.title(f"{resource.upper()}-hours"), "fixedrange": True},
        yaxis=charts.named_rows([row.name for row in rows]),
    )


def _parts(rows: Sequence[Row], resource: str) -> list[tuple[list[float], dict[str, Any]]]:
    """Divide what each row held into used, idle and unknown, and leave out a part that none has."""
    parts = []
    for row in rows:
        held, measured = (getattr(row, f"{resource}_hours{end}") for end in ("", "_measured"))
        used = min(getattr(row, f"{resource}_hours_used") or 0, measured)
        parts.append((used, measured - used, round(held - measured, 9)))
    looks = (
        {"name": "Used", "marker": {"color": charts.colour("running")}},
        {"name": "Held but idle", "marker": {"color": charts.colour("series-3")}},
        {"name": "Held, not measured", "marker": {"color": charts.EDGE}},
    )
    columns = zip(zip(*parts, strict=True), looks, strict=True)
    return [(list(hours), look) for hours, look in columns if any(hours)]


def _stacked() -> dict[str, Any]:
    return {"barmode": "stack", "showlegend": True, "legend": {"traceorder": "normal"}}


def _dates(days: Sequence[Row]) -> dict[str, Any]:
    """Over a few days, Plotly would put ticks at hours."""
    return DATES | ({"dtick": 86_400_000} if len(days) < 8 else {"nticks": 7})
