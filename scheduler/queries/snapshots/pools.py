"""Building a pool's snapshot: its rules, its nodes, and what its queued jobs refer to."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cache

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from core.batches import batches
from datasets.models import Dataset
from scheduler import engine
from scheduler.engine.usage import decayed
from scheduler.engine.words import RESOURCES
from scheduler.models import Attempt, Job, JobArray, JobState, Node, NodeState, Pool
from scheduler.queries import access
from scheduler.queries.snapshots.networks import switches_of


def build_snapshot(
    pool: Pool,
    now: datetime,
    queue: Sequence[engine.Job],
    running: Sequence[engine.Running] = (),
    known_nodes: Sequence[engine.Node] = (),
    *,
    samples: Sequence[engine.Job] | None = None,
    owners: Collection[str] | None = None,
) -> engine.Snapshot:
    """Read what the queue refers to. Given its `samples` and `owners`, it is not gone through."""
    samples = queue if samples is None else samples
    owners = {job.owner for job in queue} if owners is None else owners
    return engine.Snapshot(
        now=now.timestamp(),
        pool=rules(pool),
        nodes=known_nodes or nodes(pool),
        running=running,
        queue=queue,
        dataset_problems=dataset_problems(samples),
        awaited=awaited(samples),
        array_caps=array_caps(samples),
        quotas=quotas(pool),
        shares=shares(pool, now),
        switches=switches_of(pool),
        barred=access.barred(pool, owners),
    )


def rules(pool: Pool) -> engine.Pool:
    return engine.Pool(
        name=pool.name,
        aging_step_s=pool.aging_step_s,
        aging_cap=pool.aging_cap,
        fair_share=pool.fair_share,
        half_life_s=pool.fair_share_half_life_s,
        private=pool.private,
    )


def nodes(pool: Pool, only: QuerySet[Node] | None = None) -> list[engine.Node]:
    """Read the pool's nodes, or only the given ones."""
    admitted = {is_root: pool.kind.admitted(pool, is_root) for is_root in (False, True)}
    labels_of = cache(lambda *lists: frozenset().union(*map(json.loads, lists)))
    superseded = Attempt.objects.open().filter(superseded=True)
    clearing = set(superseded.values_list("node", flat=True))
    rows = (pool.nodes.all() if only is None else only).annotate(
        live=Q(state=NodeState.UP, fault=""),
        # As text, equal lists are parsed once.
        given=Cast("labels", TextField()),
        reported=Cast("reported_labels", TextField()),
    )
    flags = ("live", "drained", "is_root", "outdated")
    columns = ("pk", "name", *RESOURCES, *flags, "given", "reported")
    return [
        engine.Node(
            name=row.name,
            cpus=row.cpus,
            memory_mb=row.memory_mb,
            gpus=row.gpus,
            live=row.live,
            drained=row.drained,
            admits=admitted[row.is_root],
            labels=labels_of(row.given, row.reported),
            clearing=row.pk in clearing,
            outdated=row.outdated,
        )
        for row in rows.values_list(*columns, named=True)
    ]


def dataset_problems(jobs: Iterable[engine.Job]) -> dict[str, str]:
    if not (names := {job.dataset for job in jobs if job.dataset}):
        return {}
    found = Dataset.objects.filter(name__in=names).defer("contents")
    problems = dict.fromkeys(names, "has been deleted") | {d.name: d.status.problem for d in found}
    return {name: problem for name, problem in problems.items() if problem}


def awaited(jobs: Iterable[engine.Job]) -> dict[int, engine.Awaited]:
    """Return the state of each job that these come after. Only a final ending counts as one."""
    lists = {id(job.after): job.after.jobs for job in jobs if job.after}
    found = dict.fromkeys(set[int]().union(*lists.values()), engine.Awaited("deleted"))
    for some in batches(list(found)):
        for pk, state, final in Job.objects.filter(pk__in=some).values_list("pk", "state", "final"):
            is_provisional = state == JobState.LOST and not final
            found[pk] = engine.Awaited(JobState.RUNNING.value if is_provisional else state)
    return found


def array_caps(jobs: Iterable[engine.Job]) -> dict[int, int]:
    return {
        pk: cap
        for some in batches({job.array for job in jobs if job.array})
        for pk, cap in JobArray.objects.filter(pk__in=some).values_list("pk", "cap")
        if cap
    }


def quotas(pool: Pool) -> list[engine.Quota]:
    limits = ("max_jobs", "max_cpus", "max_gpus")
    rows = list(pool.quotas.values_list(*limits, "user__username", "group__name"))
    members = defaultdict(list)
    if groups := [group for *_, group in rows if group]:
        joined = User.groups.through.objects.filter(group__name__in=groups)
        for group, user in joined.values_list("group__name", "user__username"):
            members[group].append(user)
    return [
        engine.Quota(jobs, cpus, gpus, user or "", group or "", frozenset(members[group]))
        for jobs, cpus, gpus, user, group in rows
    ]


def shares(pool: Pool, now: datetime) -> dict[str, engine.Share]:
    rows = pool.shares.values_list("user__username", "weight", "settled", "settled_at")
    half_life_s = pool.fair_share_half_life_s
    return {
        user: engine.Share(weight, decayed(used, (now - at).total_seconds(), half_life_s))
        for user, weight, used, at in (rows if pool.fair_share else ())
    }
