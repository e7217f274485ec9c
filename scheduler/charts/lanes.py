"""The queue as a lane for each tier, with each job placed by how long it has waited."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.utils import timezone

from core import charts
from core.words import counted
from scheduler.charts.tiers import Queue, Tier, hover

# Jobs that were submitted together would hide one another on a single line.
OFFSETS = (0, -0.22, 0.22, -0.11, 0.11)

FIRST = ("Next to start", "diamond", charts.colour("queued"))
BLOCKED = ("Blocked by the lane above", "circle-open", charts.colour("queued"))
IN_LINE = ("In line", "circle-open", charts.colour("queued"))
ASIDE = ("Blocks nobody", "x-thin", charts.MUTED)

Waited = Callable[[datetime], float]


def lanes(queue: Queue) -> dict[str, Any] | None:
    top, lower = (FIRST, BLOCKED) if queue.is_tiered else (IN_LINE, IN_LINE)
    rows = [(tier, lower if n else top) for n, tier in enumerate(queue.tiers)]
    rows += [(queue.aside, ASIDE)] if queue.aside else []
    if not rows:
        return None

    now = timezone.now()
    longest = max((now - tier.oldest).total_seconds() for tier, _ in rows)
    unit, seconds = charts.time_unit(longest)

    def waited(since: datetime) -> float:
        return max((now - since).total_seconds(), 0) / seconds

    traces, styles = [], [style for _, style in rows]
    for row, (tier, style) in enumerate(rows):
        name, symbol, colour = style
        outline = {"color": colour, "width": 2}
        options = {
            "name": name,
            "legendgroup": name,
            "showlegend": styles.index(style) == row,
            "marker": {"symbol": symbol, "size": 10, "color": colour, "line": outline},
            "hoverinfo": "text",
            "cliponaxis": False,
        }
        if tier.count > len(tier.jobs):
            traces.append(_band(tier, row, waited, colour, queue.url(tier), options))
        else:
            traces.append(_dots(tier, row, waited, options))

    return charts.figure(
        traces,
        height=90 + 46 * len(rows),
        showlegend=True,
        shapes=[_stripe(row) for row in range(0, len(rows), 2)],
        xaxis={
            "title": charts.title(f"Time waited ({unit})"),
            # A range of our own would change with every refresh, and undo the reader's zoom.
            "autorangeoptions": {"include": [0, 2]},
        },
        yaxis={
            "range": [len(rows) - 0.5, -0.5],
            "tickvals": list(range(len(rows))),
            "ticktext": [f"<b>{t.label}</b> <br>{counted(t.count, 'job')} " for t, _ in rows],
            "showgrid": False,
            "fixedrange": True,
        },
    )


def _dots(tier: Tier, row: int, waited: Waited, options: dict[str, Any]) -> charts.Trace:
    return charts.scatter(
        mode="markers",
        x=[waited(job.submitted_at) for job in tier.jobs],
        y=[row + OFFSETS[n % len(OFFSETS)] for n in range(len(tier.jobs))],
        hovertext=[hover(job) for job in tier.jobs],
        customdata=[job.get_absolute_url() for job in tier.jobs],
        **options,
    )


def _band(
    tier: Tier, row: int, waited: Waited, colour: str, url: str, options: dict[str, Any]
) -> charts.Trace:
    return charts.scatter(
        mode="lines+markers+text",
        text=["newest", "oldest"] if tier.oldest < tier.newest else "",
        textposition=["top center", "bottom center"],
        textfont={"size": 10, "color": charts.MUTED},
        x=[waited(tier.newest), waited(tier.oldest)],
        y=[row, row],
        line={"color": colour, "width": 4},
        hovertext=[f"The {end} of {tier.count:,} jobs" for end in ("newest", "oldest")],
        customdata=[url, url],
        **options,
    )


def _stripe(row: int) -> dict[str, Any]:
    extent = {"xref": "paper", "x0": 0, "x1": 1, "y0": row - 0.5, "y1": row + 0.5}
    return extent | {
        "type": "rect",
        "layer": "below",
        "fillcolor": charts.BAND,
        "line": {"width": 0},
    }
