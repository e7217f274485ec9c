"""Bringing runs' digests and summaries up to date with the samples that have arrived."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import Error
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from core.batches import batches
from profiling import stores
from profiling.models import Arrival, ProfileRun, StepSummary, Tally, Window
from profiling.series import digests, waste
from profiling.series.completeness import RUNNING
from profiling.series.digests import WINDOW_S, WindowDigest
from profiling.series.summary import ResourceUsage, Summary, summarise
from profiling.services.locks import write_locked

log = logging.getLogger(__name__)

MIN_INTERVAL = timedelta(seconds=15)
"""The least time between two of the timer's summaries of a run that has not ended."""
MAX_RUNS_PER_BATCH = 100
MAX_WINDOWS_PER_BATCH = 500
MAX_WINDOWS_PER_REQUEST = 40


class PendingUpdate(NamedTuple):
    """A run's new digests and summary, computed but not yet stored."""

    run: ProfileRun
    arrival_ids: list[int]
    windows: Mapping[int, WindowDigest] = {}
    """The windows that have changed, by their start."""
    summary: Summary | None = None
    tally: Tally | None = None


def due() -> list[int]:
    """Return the ids of the next runs for the timer to refresh."""
    is_due = Q(summarised_at=None) | Q(summarised_at__lt=timezone.now() - MIN_INTERVAL)
    runs = _with_new_samples(ProfileRun.objects.filter(is_due | Q(finished_at__isnull=False)))
    stalest_first = runs.order_by(F("summarised_at").asc(nulls_first=True))
    return list(stalest_first.values_list("pk", flat=True)[:MAX_RUNS_PER_BATCH])


def catch_up(runs: QuerySet[ProfileRun]) -> str:
    """Summarise now for a page or an API call, and return the store's fault if it has one.

    A large backlog is left to the timer.
    """
    behind = list(_with_new_samples(runs).values_list("pk", flat=True)[:MAX_WINDOWS_PER_REQUEST])
    try:
        if behind:
            refresh(behind, MAX_WINDOWS_PER_REQUEST)
    except stores.Unavailable as error:
        return str(error)
    return ""


def catch_up_lists() -> str:
    """Catch up the runs that are not running. Call it before filtering or sorting by a figure."""
    return catch_up(ProfileRun.objects.exclude(outcome=RUNNING))


def refresh(run_ids: Collection[int], max_windows: int = MAX_WINDOWS_PER_BATCH) -> int:
    """Summarise these runs' new samples, and return how many windows were read.

    The computing is done outside any transaction.
    """
    # Runs first: whatever changes after this read raises a revision, and discards that update.
    runs = list(ProfileRun.objects.filter(pk__in=run_ids).order_by("pk"))
    arrivals: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
    waiting = Arrival.objects.filter(run__in=run_ids).order_by("start")
    for pk, run_id, start in waiting.values_list("pk", "run", "start"):
        arrivals[run_id].setdefault(start, []).append(pk)

    updates, left = {}, max_windows
    for run in runs:
        if taken := dict(list(arrivals[run.pk].items())[:left]):
            left -= len(taken)
            updates[run.pk] = _prepare(run, taken)
    write_locked(updates, lambda locked: _commit(updates[pk] for pk in locked))
    return max_windows - left


def _with_new_samples(runs: QuerySet[ProfileRun]) -> QuerySet[ProfileRun]:
    return runs.filter(pk__in=Arrival.objects.values("run"))


def _prepare(run: ProfileRun, arrivals: dict[int, list[int]]) -> PendingUpdate:
    no_change = PendingUpdate(run, [pk for ids in arrivals.values() for pk in ids])
    try:
        if not (new := _digest_windows(run, arrivals)):
            return no_change
        summary, tally = _summarise(run, new)
        return no_change._replace(windows=new, summary=summary, tally=tally)
    except (stores.Unavailable, Error):
        raise
    except Exception:
        log.exception("Cannot summarise %s", run)  # One bad run must not hold up the others.
        return no_change


def _digest_windows(run: ProfileRun, starts: Collection[int]) -> dict[int, WindowDigest]:
    known = run.windows.filter(start__in=starts).values_list("start", "samples")
    samples, new = dict(known) if run.revision else {}, {}
    for start in starts:
        if tracks := stores.current().read(run.key, start, start + WINDOW_S):
            # A late sample must not replace the digest of those that have expired.
            window = digests.digest_window(tracks)
            if digests.count_samples(window.digest) >= samples.get(start, 0):
                new[start] = window
    return new


def _summarise(run: ProfileRun, new: Mapping[int, WindowDigest]) -> tuple[Summary, Tally | None]:
    """Return the run's summary, and a new tally if the stored one is out of date.

    It is out of date when windows have aged into it, or a late sample falls within it.
    """
    parts = {start: each.full_digest for start, each in new.items()}
    tally = Tally.objects.filter(run=run).first() if run.revision else None
    until = tally.until if tally and tally.until <= min(new) else 0
    if run.revision:
        others = run.windows.filter(start__gte=until).exclude(start__in=new)
        for start, digest, detail in others.values_list("start", "digest", "detail"):
            parts[start] = digests.with_detail(digest, detail)
    if tally and until:
        parts[0] = tally.digest

    new_until = max(parts) - WINDOW_S
    past = [parts[start] for start in sorted(parts) if start < new_until]
    recent = [parts[start] for start in sorted(parts) if start >= new_until]
    if not past or (until and len(past) == 1):
        return summarise(past + recent), None
    tally = Tally(run=run, until=new_until, digest=digests.merged(past))
    return summarise([tally.digest, *recent]), tally


def _commit(updates: Iterable[PendingUpdate]) -> None:
    """Store the updates whose run is still at the revision that was read. The runs are locked."""
    now = timezone.now()
    applied = [
        each
        for each in updates
        if ProfileRun.objects.filter(pk=each.run.pk, revision=each.run.revision).update(
            revision=each.run.revision + 1, summarised_at=now, **_columns(each.run, each.summary)
        )
    ]
    for chunk in batches(pk for each in applied for pk in each.arrival_ids):
        Arrival.objects.filter(pk__in=chunk).delete()
    Window.objects.bulk_create(
        (
            Window(
                run=each.run,
                start=start,
                samples=digests.count_samples(window.digest),
                **window._asdict(),
            )
            for each in applied
            for start, window in each.windows.items()
        ),
        update_conflicts=True,
        unique_fields=["run", "start"],
        update_fields=["samples", *WindowDigest._fields],
    )
    for each in applied:
        if each.tally:
            each.tally.save()
    StepSummary.objects.bulk_create(
        (
            StepSummary(run=each.run, step=step, **each.summary.steps[step]._asdict())
            for each in applied
            if each.summary
            for step in digests.step_names(window.digest for window in each.windows.values())
        ),
        update_conflicts=True,
        unique_fields=["run", "step"],
        update_fields=ResourceUsage._fields,
    )


def _columns(run: ProfileRun, summary: Summary | None) -> dict[str, Any]:
    if summary is None:
        return {}
    columns = summary.usage._asdict() | {
        "covered_s": summary.covered_s,
        "mean_gpu_percent": summary.mean_gpu_percent,
        "signs": summary.signs,
    }
    if not run.outcome:
        columns["started_at"] = datetime.fromtimestamp(summary.usage.first_sample, UTC)
    if run.cpus:
        request = waste.RequestedResources(run.nodes, run.cpus, run.memory_mb, run.gpus)
        columns |= waste.of(request, summary)._asdict()
    return columns
