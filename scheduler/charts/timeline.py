"""Running jobs up to their limits, and waiting jobs from their expected starts."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models import Case, DurationField, ExpressionWrapper, F, When
from django.utils import timezone

from core import charts
from core.words import duration
from scheduler.engine.snapshot import NEVER
from scheduler.models import Forecast, Job, MaintenanceWindow, Pool
from scheduler.templatetags.jobs import size

MAX_RUNNING, MAX_EXPECTED, MAX_WINDOWS = 10, 20, 5
WINDOWS_UP_TO = 3
"""The axis grows up to this many times as long, to show a window."""


class Bar(NamedTuple):
    """A job's span on the timeline, in seconds from now."""

    start: float
    end: float
    job: Job


class Timeline(NamedTuple):
    figure: dict[str, Any] | None
    left_out: int = 0
    unknown: int = 0
    """Waiting jobs that have no expected start."""
    example: str = ""


def timeline(pool: Pool, viewer: User, running_count: int) -> Timeline:
    now, jobs = timezone.now().timestamp(), Job.objects.filter(pool=pool).listed().seen_by(viewer)
    forecast = Forecast.objects.filter(pool=pool).first() or Forecast()
    limit = ExpressionWrapper(F("time_limit_s") * timedelta(seconds=1), DurationField())
    end = Case(When(time_limit_s__isnull=False, then=F("started_at") + limit))
    unpaused = jobs.running().exclude(external__suspended=True)
    ending_first = unpaused.order_by(end.asc(nulls_last=True), "id")[:MAX_RUNNING]
    running = [
        _bar(job, job.started_at.timestamp() - now) for job in ending_first if job.started_at
    ]

    starts = {int(n): max(at - now, 0) for n, at in forecast.starts.items()}
    first = jobs.queued().in_order_of(sorted(starts, key=lambda n: (starts[n], n))[:MAX_EXPECTED])
    expected = [_bar(job, starts[job.pk]) for job in first]
    left_out = max(running_count - MAX_RUNNING, 0) + max(len(starts) - MAX_EXPECTED, 0)
    example = next((f"job {n}, {note}" for n, note in forecast.notes.items()), "")
    windows = pool.maintenance_windows.not_over()[:MAX_WINDOWS] if running or expected else ()
    figure = _figure(running, expected, windows) if running or expected else None
    return Timeline(figure, left_out, len(forecast.notes), example)


def _bar(job: Job, start: float) -> Bar:
    return Bar(start, start + (job.time_limit_s or NEVER), job)


def _band(window: MaintenanceWindow, start: float, end: float) -> dict[str, Any]:
    return {
        "type": "rect",
        "x0": start,
        "x1": end,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": charts.colour("failed"),
        "opacity": 0.18,
        "layer": "below",
        "line": {"width": 0},
        "showlegend": True,
        "name": charts.text(f"Maintenance of {window.nodes or 'all nodes'}", 32),
    }


def _figure(
    running: Sequence[Bar], expected: Sequence[Bar], windows: Iterable[MaintenanceWindow]
) -> dict[str, Any]:
    bars, moment = [*running, *expected], timezone.now()
    known = [at for bar in bars for at in (bar.start, bar.end) if at < NEVER]
    closed = {
        w: [(at - moment).total_seconds() for at in (w.starts_at, w.ends_at)] for w in windows
    }
    reach = NEVER if any(bar.end == NEVER for bar in bars) else WINDOWS_UP_TO * max(*known, 60)
    known += [min(end, reach) for start, end in closed.values() if start < reach]
    edge = 1.08 * max(*known, -min(known), 60) if max(known) <= 0 else 1.08 * max(*known, 60)
    unit, seconds = charts.time_unit(edge)
    # The past is there only to show that a job has begun, and must not crowd out the future.
    bounds = max(min(*known, 0), -edge / 4), edge

    def trace(state: str, name: str, some: Sequence[Bar], first_row: int) -> charts.Trace:
        spans = [(max(b.start, bounds[0]) / seconds, min(b.end, edge) / seconds) for b in some]
        colour, is_running = charts.colour(state), state == "running"
        return charts.bar(
            name=name,
            orientation="h",
            y=list(range(first_row, first_row + len(some))),
            base=[start for start, _ in spans],
            x=[max(end - start, edge / seconds / 300) for start, end in spans],
            width=0.62,
            marker={
                "color": colour if is_running else charts.BAND,
                "line": {"color": colour, "width": 1.5},
            },
            text=["no limit →" * (bar.end == NEVER) for bar in some],
            textposition="inside",
            insidetextfont={"color": charts.PANEL if is_running else charts.MUTED, "size": 10},
            hoverinfo="text",
            hovertext=[_hover(bar) for bar in some],
            customdata=[bar.job.get_absolute_url() for bar in some],
        )

    bands = [
        _band(window, max(start, bounds[0]) / seconds, min(end, edge) / seconds)
        for window, (start, end) in closed.items()
        if start < edge
    ]
    now = {"type": "line", "x0": 0, "x1": 0, "yref": "paper", "y0": 0, "y1": 1}
    return charts.figure(
        [
            trace("running", "Running, up to its limit", running, 0),
            trace("queued", "Expected", expected, len(running)),
        ],
        height=90 + 21 * max(len(bars), 2),
        # Plotly keeps 64 px for the bars by default, and then draws the title over the ticks.
        minreducedheight=21,
        showlegend=True,
        barmode="overlay",
        shapes=[now | {"line": {"color": charts.INK, "width": 1, "dash": "dot"}}, *bands],
        xaxis={"title": charts.title(f"{unit.capitalize()} from now")},
        yaxis={
            "range": [len(bars) - 0.4, -0.6],
            "tickvals": list(range(len(bars))),
            "ticktext": [charts.text(str(bar.job), 22) + " " for bar in bars],
            "showgrid": False,
            "fixedrange": True,
        },
    )


def _hover(bar: Bar) -> str:
    job = bar.job
    when = f"{'Running for' if job.is_running else 'Expected in'} {duration(abs(bar.start))}"
    limit = f"limit {duration(job.time_limit_s)}" if job.time_limit_s else "no limit"
    about = charts.text(f"{job.shown_owner}, {size(job)}")
    return f"<b>{charts.text(str(job), 48)}</b><br>{about}<br>{when}, {limit}"
