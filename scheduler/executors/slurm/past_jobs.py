"""Stores the tries that `sacct` gives, and makes a job of each that no poll has seen.

Storing a try again changes nothing. The caller holds the pools' locks.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models.functions import Coalesce
from django.utils import timezone

from core import sql
from scheduler.executors.slurm import endings
from scheduler.executors.slurm.endings import at_second, moment
from scheduler.executors.slurm.formats.accounting import PastTry
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.rows import Listed
from scheduler.models import Attempt, Cluster, ExternalJob, ExternalTry, Job, Pool
from scheduler.services import events, lifecycle
from scheduler.services.lifecycle import Change, Move

CLOCK_SKEW = timedelta(minutes=5)
FIGURES = ["from_polls", "ended_at", "hosts", "cpus", "gpus", "suspended_s", "cpu_time_s"]


class KnownJob(NamedTuple):
    job_id: int
    job__submitted_at: datetime
    job__started_at: datetime | None
    job__finished_at: datetime | None
    job__gpus: int

    def had(self, entry: Entry, skew: timedelta = timedelta()) -> bool:
        """Whether a try with its id is its own. Slurm reuses ids, and dates a requeue anew."""
        submitted_at, finished_at = at_second(entry.submitted_at), self.job__finished_at
        return (
            submitted_at == self.job__submitted_at
            or moment(entry.started_at) == self.job__started_at
            or self.job__submitted_at - skew < submitted_at < (finished_at or timezone.now()) + skew
        )


def store(cluster: Cluster, pools: Iterable[Pool], tries: Sequence[PastTry]) -> None:
    pool_ids = {pool.partition: pool.pk for pool in pools}
    known = _known_jobs(cluster, pool_ids.values(), [each.entry for each in tries])
    unseen = {
        each: Listed(each.entry, pool_id)
        for each in sorted(tries, key=lambda each: each.entry.submitted_at)
        if each.entry not in known and (pool_id := pool_ids.get(each.entry.partitions[0]))
    }
    # One that was lost for good while it seemed to wait has run after all.
    waiting = {job.job_id for job in known.values() if not job.job__started_at}
    never_ran = Job.objects.filter(pk__in=waiting, try_number=1, external_tries=None)
    never_ran.update(usage_pending=True)

    job_ids = dict(zip(unseen, _create_jobs(cluster, unseen), strict=True))
    rows = []
    for past in tries:
        if job := known.get(past.entry):
            rows.append(_try(past, job.job_id, pool_ids, job.job__gpus))
        elif past in job_ids:
            rows.append(_try(past, job_ids[past], pool_ids))
    ExternalTry.objects.bulk_create(
        {(row.job_id, row.started_at): row for row in rows}.values(),
        update_conflicts=True,
        unique_fields=["job", "started_at"],
        update_fields=FIGURES,
    )


def _known_jobs(
    cluster: Cluster, pool_ids: Collection[int], entries: Sequence[Entry]
) -> dict[Entry, KnownJob]:
    """The cluster is checked here, since as a filter it leads SQLite through all of its jobs."""
    mirrored, own = defaultdict(list), defaultdict[int, list[KnownJob]](list)
    links = ExternalJob.objects.filter(mirrored=True, label__in={entry.label for entry in entries})
    for cluster_id, label, account, *job in links.values_list(
        "cluster", "label", "account", *KnownJob._fields
    ):
        mirrored[cluster_id, label, account].append(KnownJob._make(job))
    attempts = Attempt.objects.filter(number__in={entry.number for entry in entries}).order_by()
    for pool_id, number, *job in attempts.values_list(
        Coalesce("try_pool", "job__pool"), "number", *KnownJob._fields
    ):
        own[number] += [KnownJob._make(job)] * (pool_id in pool_ids)
    found = {}
    for entry in entries:
        jobs = [j for j in mirrored[cluster.pk, entry.label, entry.account[:64]] if j.had(entry)]
        if jobs := jobs or [job for job in own[entry.number] if job.had(entry, CLOCK_SKEW)]:
            found[entry] = max(jobs, key=lambda job: job.job__submitted_at)
    return found


def _create_jobs(cluster: Cluster, unseen: Mapping[PastTry, Listed]) -> list[int]:
    ids = sql.insert(
        Job,
        [
            # A replay then leaves out the time for which it was held or waited for other jobs.
            listed.new_job_row(cluster.owners)
            | {"queued_since": moment(max(past.eligible_at or 0, past.entry.submitted_at))}
            for past, listed in unseen.items()
        ],
    )
    jobs = dict(zip(ids, unseen.values(), strict=True))
    fixed = {"cluster_id": cluster.pk, "mirrored": True, "gone_at": timezone.now()}
    sql.insert(ExternalJob, [{"job_id": n, **fixed, **each.link_row()} for n, each in jobs.items()])
    lifecycle.create({n: each.submission() for n, each in jobs.items()})
    starts = [
        Change(n, f"Started on {e.hosts}", moment(e.started_at)) for n, (e, _) in jobs.items()
    ]
    lifecycle.apply(Move.START, starts)
    ends = {n: endings.listed(entry) for n, (entry, _) in jobs.items()}
    lifecycle.apply(Move.END, [Change(n, at=end.at, ending=end) for n, end in ends.items()])
    events.silence(ids)
    return ids


def _try(
    past: PastTry, job_id: int, pool_ids: Mapping[str, int], gpus_per_node: int = 0
) -> ExternalTry:
    """sacct counts GPUs only where it is set to, and squeue may have told of some."""
    entry = past.entry
    assert entry.started_at is not None
    assert entry.ending.at is not None
    return ExternalTry(
        job_id=job_id,
        pool_id=pool_ids.get(entry.partitions[0]),
        started_at=at_second(entry.started_at),
        ended_at=at_second(entry.ending.at),
        hosts=entry.hosts,
        cpus=past.cpus,
        gpus=past.gpus or gpus_per_node * entry.request.nodes,
        suspended_s=max(entry.ending.at - entry.started_at - past.elapsed_s, 0),
        cpu_time_s=past.cpu_time_s,
    )
