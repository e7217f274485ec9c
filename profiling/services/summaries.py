"""Bringing runs' digests and summaries up to date with the samples that have arrived."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import Error
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from core.batches import batches
from profiling import stores
from profiling.models import Arrival, ProfileRun, StepSummary, Tally, Window
from profiling.series import digests, waste
from profiling.series.digests import WINDOW_S, Boiled
from profiling.series.summary import Summary, Use, summarise
from profiling.services.locks import write_locked

log = logging.getLogger(__name__)

REST = timedelta(seconds=15)
"""Between two summaries of a run that nobody is looking at."""
RUNS_AT_ONCE = 100
WINDOWS_AT_ONCE = 500
WINDOWS_FOR_A_READER = 40


class Update(NamedTuple):
    run: ProfileRun
    arrival_ids: list[int]
    windows: Mapping[int, Boiled] = {}
    """Only the new ones."""
    summary: Summary | None = None
    tally: Tally | None = None


def due() -> list[int]:
    """The next runs for the timer to refresh."""
    rested = Q(summarised_at=None) | Q(summarised_at__lt=timezone.now() - REST)
    runs = _behind(ProfileRun.objects.filter(rested))
    longest_first = runs.order_by(F("summarised_at").asc(nulls_first=True))
    return list(longest_first.values_list("pk", flat=True)[:RUNS_AT_ONCE])


def catch_up(runs: QuerySet[ProfileRun]) -> None:
    """For a reader, who should not wait for the timer. What is too much is left to that."""
    if behind := list(_behind(runs).values_list("pk", flat=True)[:WINDOWS_FOR_A_READER]):
        with suppress(stores.Unavailable):
            refresh(behind, WINDOWS_FOR_A_READER)


def refresh(run_ids: Collection[int], most_windows: int = WINDOWS_AT_ONCE) -> int:
    """Thinks outside any transaction, and returns how many windows it has read."""
    # Runs first: whatever changes after this read raises a revision, and voids that update.
    runs = list(ProfileRun.objects.filter(pk__in=run_ids).order_by("pk"))
    arrivals: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
    waiting = Arrival.objects.filter(run__in=run_ids).order_by("start")
    for pk, run_id, start in waiting.values_list("pk", "run", "start"):
        arrivals[run_id].setdefault(start, []).append(pk)

    updates, left = {}, most_windows
    for run in runs:
        if taken := dict(list(arrivals[run.pk].items())[:left]):
            left -= len(taken)
            updates[run.pk] = _think(run, taken)
    write_locked(updates, lambda locked: _commit(updates[pk] for pk in locked))
    return most_windows - left


def _behind(runs: QuerySet[ProfileRun]) -> QuerySet[ProfileRun]:
    return runs.filter(pk__in=Arrival.objects.values("run"))


def _think(run: ProfileRun, arrivals: dict[int, list[int]]) -> Update:
    nothing_new = Update(run, [pk for ids in arrivals.values() for pk in ids])
    try:
        new = _boiled(run, arrivals)
        return Update(*nothing_new[:2], new, *_summed(run, new)) if new else nothing_new
    except (stores.Unavailable, Error):
        raise
    except Exception:
        log.exception("Cannot summarise %s", run)  # One bad run must not hold up the others.
        return nothing_new


def _boiled(run: ProfileRun, starts: Collection[int]) -> dict[int, Boiled]:
    known = run.windows.filter(start__in=starts).values_list("start", "samples")
    samples, new = dict(known) if run.revision else {}, {}
    for start in starts:
        if tracks := stores.current().read(run.key, start, start + WINDOW_S):
            # A late sample must not replace the digest of those that have expired.
            boiled = digests.boil(tracks)
            if digests.samples_in(boiled.digest) >= samples.get(start, 0):
                new[start] = boiled
    return new


def _summed(run: ProfileRun, new: Mapping[int, Boiled]) -> tuple[Summary, Tally | None]:
    """Also a new tally, where windows have been left behind or a late sample has voided it."""
    parts = {start: each.whole for start, each in new.items()}
    tally = Tally.objects.filter(run=run).first() if run.revision else None
    until = tally.until if tally and tally.until <= min(new) else 0
    if run.revision:
        others = run.windows.filter(start__gte=until).exclude(start__in=new)
        for start, *stored in others.values_list("start", "digest", "detail"):
            parts[start] = digests.with_detail(*stored)
    if tally and until:
        parts[0] = tally.digest

    new_until = max(parts) - WINDOW_S
    past = [parts[start] for start in sorted(parts) if start < new_until]
    recent = [parts[start] for start in sorted(parts) if start >= new_until]
    if not past or (until and len(past) == 1):
        return summarise(past + recent), None
    tally = Tally(run=run, until=new_until, digest=digests.merged(past))
    return summarise([tally.digest, *recent]), tally


def _commit(updates: Iterable[Update]) -> None:
    now = timezone.now()
    won = [
        each
        for each in updates
        if ProfileRun.objects.filter(pk=each.run.pk, revision=each.run.revision).update(
            revision=each.run.revision + 1, summarised_at=now, **_columns(each.run, each.summary)
        )
    ]
    for some in batches(pk for each in won for pk in each.arrival_ids):
        Arrival.objects.filter(pk__in=some).delete()
    Window.objects.bulk_create(
        (
            Window(
                run=each.run,
                start=start,
                samples=digests.samples_in(boiled.digest),
                **boiled._asdict(),
            )
            for each in won
            for start, boiled in each.windows.items()
        ),
        update_conflicts=True,
        unique_fields=["run", "start"],
        update_fields=["samples", *Boiled._fields],
    )
    for each in won:
        if each.tally:
            each.tally.save()
    StepSummary.objects.bulk_create(
        (
            StepSummary(run=each.run, step=step, **each.summary.steps[step]._asdict())
            for each in won
            if each.summary
            for step in digests.steps_in(boiled.digest for boiled in each.windows.values())
        ),
        update_conflicts=True,
        unique_fields=["run", "step"],
        update_fields=Use._fields,
    )


def _columns(run: ProfileRun, summary: Summary | None) -> dict[str, Any]:
    if summary is None:
        return {}
    columns = summary.use._asdict() | {
        "covered_s": summary.covered_s,
        "mean_gpu_percent": summary.mean_gpu_percent,
        "signs": summary.signs,
    }
    if not run.outcome:
        columns["started_at"] = datetime.fromtimestamp(summary.use.first_sample, UTC)
    if run.cpus:
        request = waste.Request(run.nodes, run.cpus, run.memory_mb, run.gpus)
        columns |= waste.of(request, summary)._asdict()
    return columns
