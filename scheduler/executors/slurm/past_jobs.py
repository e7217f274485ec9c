"""Stores the tries that are over, and makes a job of each that no poll has seen.

Storing a try again changes nothing. The caller holds the pools' locks.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from core import sql
from core.batches import batches
from scheduler.executors.slurm import endings
from scheduler.executors.slurm.endings import moment
from scheduler.executors.slurm.formats.accounting import PastTry
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.rows import Listed
from scheduler.models import Attempt, Cluster, ExternalJob, ExternalTry, Job, Pool
from scheduler.services import lifecycle
from scheduler.services.lifecycle import Change, Move

CLOCK_SKEW = timedelta(minutes=5)
FIGURES = ["ended_at", "hosts", "cpus", "gpus", "suspended_s", "cpu_time_s"]


class KnownJob(NamedTuple):
    job_id: int
    job__submitted_at: datetime
    job__started_at: datetime | None
    job__finished_at: datetime | None
    job__gpus: int

    def had(self, entry: Entry, skew: timedelta = timedelta()) -> bool:
        """Whether a try with its id is its own. Slurm reuses ids, and dates a requeue anew."""
        submitted_at, finished_at = moment(entry.submitted_at), self.job__finished_at
        assert submitted_at
        return (
            submitted_at == self.job__submitted_at
            or moment(entry.started_at) == self.job__started_at
            or self.job__submitted_at - skew < submitted_at < (finished_at or timezone.now()) + skew
        )


def store(cluster: Cluster, pools: Iterable[Pool], tries: Sequence[PastTry]) -> None:
    known = _known_jobs(cluster, [each.entry for each in tries])
    rows = [
        _try(job.job_id, each, job.job__gpus) for each in tries if (job := known.get(each.entry))
    ]
    pool_ids = {pool.partition: pool.pk for pool in pools}
    unseen = {
        each: Listed(each.entry, pool_id)
        for each in sorted(tries, key=lambda each: each.entry.submitted_at)
        if each.entry not in known and (pool_id := pool_ids.get(each.entry.partitions[0]))
    }
    rows += map(_try, _create_jobs(cluster, unseen), unseen)
    ExternalTry.objects.bulk_create(
        {(row.job_id, row.started_at): row for row in rows}.values(),
        update_conflicts=True,
        unique_fields=["job", "started_at"],
        update_fields=FIGURES,
    )
    # One that was lost for good while it seemed to wait has run after all.
    never_started = {job.job_id for job in known.values() if not job.job__started_at}
    Job.objects.filter(pk__in=never_started, try_number=1).exclude(
        events__kind=Move.START.kind
    ).update(usage_pending=True)


def keep_requeued(entries: Mapping[int, Entry]) -> None:
    """Store the running try of each job, by id, that Slurm has since queued again."""
    for some in batches(entries):
        jobs = Job.objects.filter(pk__in=some, started_at__isnull=False).select_related("external")
        ExternalTry.objects.bulk_create(
            (
                ExternalTry(
                    job=job,
                    started_at=job.started_at,
                    ended_at=max(job.started_at, moment(entries[job.pk].submitted_at)),  # type: ignore[type-var]
                    hosts=job.external.hosts,
                    cpus=job.nodes * job.cpus,
                    gpus=job.nodes * job.gpus,
                )
                for job in jobs.defer("command", "env")
            ),
            ignore_conflicts=True,
        )


def _known_jobs(cluster: Cluster, entries: Sequence[Entry]) -> dict[Entry, KnownJob]:
    mirrored, own = defaultdict(list), defaultdict(list)
    links = cluster.jobs.filter(mirrored=True, label__in={entry.label for entry in entries})
    for label, account, *job in links.values_list("label", "account", *KnownJob._fields):
        mirrored[label, account].append(KnownJob._make(job))
    numbers = {entry.number for entry in entries}
    attempts = Attempt.objects.filter(number__in=numbers, job__pool__cluster=cluster)
    for number, *job in attempts.values_list("number", *KnownJob._fields):
        own[number].append(KnownJob._make(job))
    found = {}
    for entry in entries:
        jobs = [job for job in mirrored[entry.label, entry.account[:64]] if job.had(entry)]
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
    return ids


def _try(job_id: int, past: PastTry, gpus_per_node: int = 0) -> ExternalTry:
    """sacct counts GPUs only where it is set to, and squeue may have told of some."""
    entry = past.entry
    assert entry.started_at is not None
    assert entry.ending.at is not None
    return ExternalTry(
        job_id=job_id,
        started_at=moment(entry.started_at),
        ended_at=moment(entry.ending.at),
        hosts=entry.hosts,
        cpus=past.cpus,
        gpus=past.gpus or gpus_per_node * entry.request.nodes,
        suspended_s=max(entry.ending.at - entry.started_at - past.elapsed_s, 0),
        cpu_time_s=past.cpu_time_s,
    )
