"""Who blocks whom: running jobs on top, a row for each tier, and arrows to the blockers.

Below those, each dependency or quota has a row: who waits on the left, and for whom on the right.
"""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from django.contrib.auth.models import User

from core import charts
from core.words import counted
from scheduler.charts.set_aside import MAX_BLOCKERS, WaitingGroup
from scheduler.charts.tiers import Queue, Tier, hover
from scheduler.models import Job

MAX_ACROSS = 5
# Arrows stop short of a row, to leave space for its labels.
BELOW_LABELS, ABOVE_MARKERS, JUNCTION = 0.36, 0.1, 0.64
# A wait's arrows come from a bar above its row.
BAR, WAITER_X = 0.36, 0.12
ROW_PX, WAIT_LETTERS = 76, 17
STYLES = {"running": ("running", "square"), "queued": ("queued", "circle-open")}
ENDED = ("failed", "x-thin")

Point = tuple[float, float]


class Marker(NamedTuple):
    """A job, or the rest of a row that is too large to draw."""

    x: float
    row: int
    label: str
    short_label: str
    hover: str
    url: str
    job: Job | None = None


def blocked_by(queue: Queue, waits: Sequence[WaitingGroup]) -> dict[str, Any] | None:
    labels, traces = _tiers(queue) if queue.layers else ([], [])
    dividers = [_divider(len(labels))] if labels and waits else []
    top = -0.25 if labels else -0.5
    for wait in waits:
        traces += _wait(wait, len(labels), queue)
        labels.append(wait.label)
    if not labels:
        return None
    return charts.figure(
        traces,
        height=20 + ROW_PX * len(labels),
        showlegend=False,
        shapes=dividers,
        xaxis={"visible": False, "range": [0, 1], "fixedrange": True},
        yaxis={
            "range": [len(labels) - 0.55, top],
            "tickvals": list(range(len(labels))),
            "ticktext": [f"<b>{label}</b>" for label in labels],
            "showgrid": False,
            "fixedrange": True,
        },
    )


def _tiers(queue: Queue) -> tuple[list[str], list[charts.Trace]]:
    """Draw the jobs that are in line and those that they wait for. Return the rows' labels too."""
    holders, holder_count = _holders(queue.layers[0], queue.viewer)
    running_url = f"{queue.pool.get_absolute_url()}?state=running#jobs"
    rows = [_row(0, holders, holder_count, running_url)] if holders else []
    labels = ["Running"] * len(rows) + [tier.label for tier in queue.layers]
    for tier in queue.layers:
        rows.append(_row(len(rows), tier.jobs, tier.count, queue.url(tier)))

    running, waiting = rows[: bool(holders)], rows[bool(holders) :]
    arrows = list(_to_holders(waiting[0], running[0])) if running else []
    layers = waiting
    if running and len(waiting[0]) > 1 and len(arrows) == len(waiting[0]) * len(running[0]):
        arrows, layers = [], rows
    lines: list[tuple[Point, Point]] = []
    for above, below in pairwise(layers):
        # Each job is blocked by the whole row above, so the edges meet in one bar.
        y, xs = above[0].row + JUNCTION, [marker.x for marker in (*above, *below)]
        lines += [
            ((min(xs), y), (max(xs), y)),
            *((_top(marker), (marker.x, y)) for marker in below),
        ]
        arrows += [((marker.x, y), _bottom(marker)) for marker in above]

    return labels, [
        _edges(lines, tip=0),
        _edges(arrows, tip=9),
        *(_markers(row, "running", "square") for row in running),
        *(_markers(r, "queued", "circle-open" if n else "diamond") for n, r in enumerate(waiting)),
    ]


def _wait(wait: WaitingGroup, row: int, queue: Queue) -> list[charts.Trace]:
    """Draw the jobs that share a reason, with an arrow to each of their blockers."""
    waiter = _job_marker(wait.first, WAITER_X, row, WAIT_LETTERS)
    if wait.job_count > 1:
        url = f"{queue.pool.get_absolute_url()}?state=queued&reason={wait.code}#jobs"
        label = f"#{wait.first.pk} and {wait.job_count - 1:,} more"
        waiter = Marker(WAITER_X, row, label, f"{wait.job_count:,} jobs", waiter.hover, url)
    traces = [_markers([waiter], "queued", "circle-open")]
    if not wait.blockers:
        return [*traces, _note(wait.first, row)]

    shown = wait.blockers[: MAX_BLOCKERS - (wait.blocker_count > MAX_BLOCKERS)]
    xs = [WAITER_X + (n + 1) / (MAX_BLOCKERS + 1) for n in range(MAX_BLOCKERS)]
    blockers = [_job_marker(job, x, row, WAIT_LETTERS) for job, x in zip(shown, xs, strict=False)]
    for job, marker in zip(shown, blockers, strict=True):
        traces.append(_markers([marker], *STYLES.get(job.state, ENDED)))
    if (rest := wait.blocker_count - len(shown)) > 0:
        blockers.append(_more_marker(rest, xs[len(shown)], row, wait.first.get_absolute_url()))
        traces.append(_markers(blockers[-1:], "muted", ""))
    y = row - BAR
    lines = [(_top(waiter), (waiter.x, y)), ((waiter.x, y), (blockers[-1].x, y))]
    arrows = [((marker.x, y), _top(marker)) for marker in blockers]
    return [_edges(lines, tip=0), _edges(arrows, tip=9), *traces]


def _note(job: Job, row: int) -> charts.Trace:
    """Give the reason in words, where it names no job to point at."""
    message = job.shown_reason.message if job.shown_reason else ""
    wide, narrow = (
        "<br>".join(map(charts.text, textwrap.wrap(message, letters, max_lines=3)))
        for letters in (56, 30)
    )
    return charts.scatter(
        x=[2 * WAITER_X],
        y=[row],
        mode="text",
        text=[wide],
        meta={"narrow_text": [narrow]},
        textposition="middle right",
        textfont={"size": 11, "color": charts.MUTED},
        cliponaxis=False,
        hoverinfo="skip",
    )


def _divider(row: int) -> dict[str, Any]:
    extent = {"xref": "paper", "x0": 0, "x1": 1, "y0": row - 0.55, "y1": row - 0.55}
    return extent | {"type": "line", "line": {"color": charts.LINE, "width": 1}}


def _holders(top: Tier, viewer: User) -> tuple[list[Job], int]:
    reasons = list({job.reason: None for job in top.jobs if job.reason})
    ids = list({job_id: None for reason in reasons for job_id in reason.blocked_by})
    found = Job.objects.listed().seen_by(viewer).running().in_bulk(ids[:MAX_ACROSS])
    count = max([len(ids), *(reason.blocked_by_count for reason in reasons)])
    return [found[job_id] for job_id in ids if job_id in found], count


def _row(row: int, jobs: Sequence[Job], count: int, url: str) -> list[Marker]:
    shown = jobs[: MAX_ACROSS - 1] if count > MAX_ACROSS else jobs
    rest = count - len(shown) if count > MAX_ACROSS else 0
    width = len(shown) + bool(rest)
    xs = [(n + 0.5) / width for n in range(width)]
    letters = 70 // max(width, 2)
    markers = [_job_marker(job, x, row, letters) for x, job in zip(xs, shown, strict=False)]
    return [*markers, _more_marker(rest, xs[-1], row, url)] if rest else markers


def _job_marker(job: Job, x: float, row: int, letters: int) -> Marker:
    label = charts.text(str(job), letters)
    return Marker(x, row, label, f"#{job.pk}", hover(job), job.get_absolute_url(), job)


def _more_marker(count: int, x: float, row: int, url: str) -> Marker:
    more = counted(count, "more job")
    return Marker(x, row, f"<b>{more}</b>", f"<b>+{count:,}</b>", more, url)


def _to_holders(top: list[Marker], running: list[Marker]) -> Iterator[tuple[Point, Point]]:
    drawn = {marker.job.pk for marker in running if marker.job}
    for waiter in top:
        blockers = set(waiter.job.reason.blocked_by) if waiter.job and waiter.job.reason else None
        for holder in running:
            if blockers is None or (holder.job.pk in blockers if holder.job else blockers - drawn):
                yield _top(waiter), _bottom(holder)


def _top(marker: Marker) -> Point:
    return marker.x, marker.row - ABOVE_MARKERS


def _bottom(marker: Marker) -> Point:
    return marker.x, marker.row + BELOW_LABELS


def _edges(edges: Sequence[tuple[Point, Point]], tip: int) -> charts.Trace:
    x, y = ([v for a, b in edges for v in (a[axis], b[axis], None)] for axis in (0, 1))
    arrowheads = {"symbol": "arrow", "angleref": "previous", "size": [0, tip, 0] * len(edges)}
    return charts.scatter(
        x=x,
        y=y,
        mode="lines+markers",
        line={"color": charts.EDGE, "width": 1.2},
        marker=arrowheads | {"color": charts.EDGE, "opacity": 1, "line": {"width": 0}},
        hoverinfo="skip",
    )


def _markers(markers: Sequence[Marker], state: str, symbol: str) -> charts.Trace:
    colour = charts.colour(state)
    return charts.scatter(
        x=[marker.x for marker in markers],
        y=[marker.row for marker in markers],
        mode="markers+text",
        text=[marker.label for marker in markers],
        meta={"narrow_text": [marker.short_label for marker in markers]},
        textposition="bottom center",
        textfont={"size": 11},
        cliponaxis=False,
        marker={
            "symbol": [symbol if marker.job else "hexagon2" for marker in markers],
            "size": [11 if marker.job else 14 for marker in markers],
            "color": colour,
            "opacity": 1,
            "line": {"color": colour, "width": 2},
        },
        hoverinfo="text",
        hovertext=[marker.hover for marker in markers],
        customdata=[marker.url for marker in markers],
    )
