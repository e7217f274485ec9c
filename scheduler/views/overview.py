"""The front page: the user's own jobs and failures, and what is free in each pool."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from core.access import user_of
from core.pages import public_url
from scheduler import executors
from scheduler.forecasting.estimates import Start, known_starts
from scheduler.models import Job, Pool
from scheduler.models.jobs import JobQuerySet
from scheduler.models.states import RETRYABLE
from scheduler.queries import free_capacity, load, logs
from scheduler.queries.access import pools_open_to
from scheduler.queries.array_folds import fold_arrays
from scheduler.views import sentences
from scheduler.views.job_rows import Row, rows_of

RUNNING_SHOWN, WAITING_SHOWN, FAILURES_SHOWN = 5, 8, 4
MIN_ROWS = 5
"""With fewer rows than this, jobs that have just ended fill the table."""
RECENT = timedelta(days=3)


class Failure(NamedTuple):
    row: Row
    why: str
    last_line: str


def page(request: HttpRequest) -> HttpResponse:
    user, loads = user_of(request), load.of_all_pools()
    free = free_capacity.of_pools([each.pool for each in loads])
    open_ids = set(pools_open_to(user).values_list("pk", flat=True))
    cards = [(each, free[each.pool.pk], each.pool.pk in open_ids) for each in loads]
    context: dict[str, Any] = {
        "cards": sorted(cards, key=lambda card: not card[2]),
        "connectable": [each for each in executors.registered() if each.setup_page],
    }
    if Job.objects.exists():
        running, queued = sum(each.running for each in loads), sum(each.queued for each in loads)
        context |= _own_jobs(user) | {"everyone": sentences.how_many(running, queued)}
    else:
        context |= _first_steps([each for each in loads if each.pool.pk in open_ids])
        context["server_url"] = public_url(request)
    return render(request, "scheduler/overview.html", context)


def _first_steps(loads: Sequence[load.Load]) -> dict[str, Any]:
    writable = [each for each in loads if not each.pool.read_only]
    extendable: list[Pool] = [each.pool for each in writable if not each.pool.kind.nodes_from]
    return {
        "is_new": True,
        "has_pool": bool(writable),
        "ready_pool": next((each.pool for each in writable if each.up), None),
        "pool_for_nodes": next(iter(extendable), None),
    }


def _own_jobs(user: User) -> dict[str, Any]:
    own = Job.objects.filter(owner=user).listed().seen_by(user)
    # A job that was resubmitted has been dealt with, and its rerun is listed.
    ended = own.filter(finished_at__gte=timezone.now() - RECENT, rerun=None)
    ended = ended.order_by("-finished_at", "-id")
    running, queued = own.running().count(), own.queued().count()

    rows = _active_rows(own, user) if running or queued else []
    shown = sum(row.fold.jobs if row.fold else 1 for row in rows)
    if len(rows) < MIN_ROWS:
        rows += _ended_rows(ended, rows, user)
    starts = known_starts([row.job for row in rows])
    failures, failed = _failures(ended.filter(state__in=RETRYABLE), user)
    return {
        "headline": sentences.how_your_jobs_stand(running, queued, _soonest(starts)),
        "rows": [(row, starts.get(row.job.pk)) for row in rows],
        "left_out": max(running + queued - shown, 0),
        "failures": failures,
        "failed": failed,
        "recent_days": RECENT.days,
    }


def _active_rows(own: JobQuerySet, user: User) -> list[Row]:
    """Return some that run and some that wait, so that neither kind crowds out the other."""
    jobs, folds = fold_arrays(own.active())
    running = jobs.running().order_by("-started_at", "-id")[:RUNNING_SHOWN]
    waiting_ids = jobs.queued().in_display_order(None).values_list("pk", flat=True)[:WAITING_SHOWN]
    return rows_of([*running, *own.in_order_of(list(waiting_ids))], folds, user)


def _ended_rows(ended: JobQuerySet, above: Sequence[Row], user: User) -> list[Row]:
    """Return the latest that did not fail, and arrays with all their endings, less those above."""
    arrays_above = [row.job.array_id for row in above if row.job.array_id]
    others = ended.exclude(state__in=RETRYABLE, array=None)
    jobs, folds = fold_arrays(others.exclude(array__in=arrays_above))
    return rows_of(jobs[: MIN_ROWS - len(above)], folds, user)


def _failures(failed: JobQuerySet, user: User) -> tuple[list[Failure], int]:
    """Return the latest failures, and how many jobs have failed."""
    if not (count := failed.count()):
        return [], 0
    jobs, folds = fold_arrays(failed)
    rows = rows_of(jobs[:FAILURES_SHOWN], folds, user)
    prefetch_related_objects([row.job for row in rows], "attempts")
    return [
        Failure(row, sentences.how_it_goes(row.job, with_detail=True), logs.last_lines(row.job, 1))
        for row in rows
    ], count


def _soonest(starts: dict[int, Start]) -> tuple[int, Start] | None:
    return min(starts.items(), key=lambda pair: pair[1].at, default=None)
