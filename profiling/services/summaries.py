"""Bringing runs' digests and summaries up to date with the samples that have arrived."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from core.batches import batches
from profiling import stores
from profiling.models import Arrival, ProfileRun, StepSummary, Window
from profiling.series import digests, waste
from profiling.series.digests import WINDOW_S, Digest
from profiling.series.summary import Summary, Use, summarise

log = logging.getLogger(__name__)

REST = timedelta(seconds=15)
"""Between two summaries of a run that nobody is looking at."""
RUNS_AT_ONCE = 100
WINDOWS_AT_ONCE = 500
WINDOWS_FOR_A_READER = 40


class Update(NamedTuple):
    run: ProfileRun
    arrival_ids: list[int]
    digests: dict[int, Digest]
    """Only the new ones."""
    summary: Summary | None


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

    updates, left = [], most_windows
    for run in runs:
        if taken := dict(list(arrivals[run.pk].items())[:left]):
            left -= len(taken)
            updates.append(_think(run, taken))
    _commit(updates)
    return most_windows - left


def _behind(runs: QuerySet[ProfileRun]) -> QuerySet[ProfileRun]:
    return runs.filter(pk__in=Arrival.objects.values("run"))


def _think(run: ProfileRun, arrivals: dict[int, list[int]]) -> Update:
    arrival_ids = [pk for ids in arrivals.values() for pk in ids]
    known = dict(run.windows.values_list("start", "digest")) if run.revision else {}
    new = {}
    try:
        for start in arrivals:
            if tracks := stores.current().read(run.key, start, start + WINDOW_S):
                new[start] = digests.digest(tracks)
                # A late sample must not replace the digest of those that have expired.
                if start in known and digests.samples_in(new[start]) < digests.samples_in(
                    known[start]
                ):
                    del new[start]
        summary = summarise([each for _, each in sorted((known | new).items())]) if new else None
    except stores.Unavailable:
        raise
    except Exception:
        log.exception("Cannot summarise %s", run)  # One bad run must not hold up the others.
        return Update(run, arrival_ids, {}, None)
    return Update(run, arrival_ids, new, summary)


@transaction.atomic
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
            Window(run=each.run, start=start, samples=digests.samples_in(digest), digest=digest)
            for each in won
            for start, digest in each.digests.items()
        ),
        update_conflicts=True,
        unique_fields=["run", "start"],
        update_fields=["samples", "digest"],
    )
    StepSummary.objects.bulk_create(
        (
            StepSummary(run=each.run, step=step, **each.summary.steps[step]._asdict())
            for each in won
            if each.summary
            for step in digests.steps_in(each.digests.values())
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
