"""When to ask `sacct`, and for what. A failure is noted on the cluster, and never fails a poll."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from core.batches import batches
from scheduler.executors.slurm import past_jobs
from scheduler.executors.slurm.commands import SlurmError
from scheduler.executors.slurm.formats.accounting import PastTry
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.locks import ClusterLock
from scheduler.models import Cluster, Job
from scheduler.models.clusters import HISTORY_OVERLAP

log = logging.getLogger(__name__)

INTERVAL = timedelta(minutes=1)
MIN_STEP_S, MAX_STEP_S = 900, 4 * 86_400
ENOUGH_TRIES = 5000
"""The step is halved or doubled towards this many tries in one read."""
SLACK = timedelta(minutes=1)
"""Reads overlap by this, since sacct counts back from the moment that it starts."""
BATCH_SIZE, MAX_LOOKED_UP = 1000, 2000


class Stretch(NamedTuple):
    """The tries that ended in the next stretch of time."""

    tries: list[PastTry]
    until: datetime
    asked_at: datetime


def read(lock: ClusterLock) -> Stretch | None:
    """Read the next stretch, if one is due.

    Call it before squeue, and `store` after the listing is applied. Each of these jobs is then
    either mirrored already or never will be.
    """
    cluster, now = lock.cluster, timezone.now()
    is_due = cluster.is_reading_history or now - (cluster.history_read_at or now) >= INTERVAL
    if not (cluster.has_accounting and is_due):
        return None
    since = _next_start(cluster, now)
    until = min(since + timedelta(seconds=cluster.history_step_s), now)
    try:
        tries = lock.commands.ended_between(since, until)
    except SlurmError as error:
        _fail(lock, error, history_step_s=max(cluster.history_step_s // 2, MIN_STEP_S))
        return None
    if cluster.history_failing_since:
        # If slurmdbd was down, the controller has yet to send it what happened meanwhile.
        until = min(until, max(since + SLACK, cluster.history_failing_since - INTERVAL))
    return Stretch(tries, until, now)


def store(lock: ClusterLock, stretch: Stretch) -> None:
    for some in batches((each for each in stretch.tries if each.entry.started_at), BATCH_SIZE):
        with lock.writing() as pools:
            past_jobs.store(lock.cluster, pools.values(), some)
    factor = 0.5 if len(stretch.tries) > ENOUGH_TRIES else 1 if lock.cluster.history_error else 2
    # A new pool may have had it begin again meanwhile.
    unmoved = lock.row.filter(history_until=lock.cluster.history_until)
    unmoved.update(history_until=min(stretch.until, stretch.asked_at - HISTORY_OVERLAP))
    lock.renew(
        history_step_s=min(max(int(lock.cluster.history_step_s * factor), MIN_STEP_S), MAX_STEP_S),
        history_read_at=stretch.asked_at,
        history_error="",
        history_failing_since=None,
    )


def vanished(lock: ClusterLock, listed: Sequence[Entry], *, with_lost: bool) -> list[Entry]:
    """Return the endings of the jobs that squeue no longer lists, as it would have given them.

    Those that are already lost are asked for only `with_lost`, when sacct has just answered.
    """
    if not lock.cluster.has_accounting or (lock.cluster.history_error and not with_lost):
        return []
    jobs = Job.objects.filter(pool__in=list(lock.cluster.pools.values_list("pk", flat=True)))
    columns = ("external__label", "external__account", "external__mirrored", "submitted_at", "gpus")
    rows = [*jobs.active().values_list(*columns, named=True)]
    rows += jobs.provisionally_lost().values_list(*columns, named=True) if with_lost else []
    labels = {None, "", *(entry.label for entry in listed)}
    # Our own go first: one that is taken for lost may be run again.
    rows.sort(key=lambda row: bool(row.external__mirrored))
    missing = {row.external__label: row for row in rows if row.external__label not in labels}
    try:
        tries = (
            lock.commands.last_tries(list(filter(None, missing))[:MAX_LOOKED_UP]) if missing else []
        )
    except SlurmError as error:
        _fail(lock, error)
        return []
    return [
        # sacct may know of no GPUs.
        entry._replace(request=entry.request._replace(gpus=entry.request.gpus or job.gpus))
        for entry in (each.entry for each in tries if not each.is_interrupted)
        if (job := missing.get(entry.label))
        and job.external__account == entry.account[:64]
        and entry.submitted_at >= (job.submitted_at - past_jobs.CLOCK_SKEW).timestamp()
    ]


def _next_start(cluster: Cluster, now: datetime) -> datetime:
    """What retention may have deleted is not read, since it would count twice."""

    def ago(days: int) -> datetime:
        return now - timedelta(days=min(days, 3650))

    since = cluster.history_until or ago(settings.SHUNTER_SLURM_HISTORY_DAYS) - HISTORY_OVERLAP
    since -= SLACK
    return max(since, ago(settings.SHUNTER_JOB_DAYS)) if settings.SHUNTER_JOB_DAYS else since


def _fail(lock: ClusterLock, error: SlurmError, **fields: object) -> None:
    if not lock.cluster.history_error:
        log.warning("%s: %s", lock.cluster, error)
    now = timezone.now()
    since = lock.cluster.history_failing_since or now
    lock.renew(history_error=str(error), history_failing_since=since, history_read_at=now, **fields)
