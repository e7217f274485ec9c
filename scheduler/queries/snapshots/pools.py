"""All else that a snapshot holds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from core.batches import batches
from datasets.models import Dataset
from scheduler import engine
from scheduler.engine.usage import faded
from scheduler.models import Attempt, Job, JobArray, Node, NodeState, Pool
from scheduler.queries import accounts
from scheduler.queries.snapshots.networks import switches_of


def build_snapshot(
    pool: Pool,
    now: datetime,
    queue: Sequence[engine.Job],
    running: Sequence[engine.Running] = (),
    known_nodes: Sequence[engine.Node] = (),
) -> engine.Snapshot:
    return engine.Snapshot(
        now.timestamp(),
        rules(pool),
        known_nodes or nodes(pool),
        running,
        queue,
        dataset_problems(queue),
        awaited(queue),
        array_caps(queue),
        quotas(pool),
        shares(pool, now),
        switches_of(pool),
    )


def rules(pool: Pool) -> engine.Pool:
    aging = pool.aging_step_s, pool.aging_cap
    shares = pool.fair_share, pool.fair_share_half_life_s
    return engine.Pool(pool.name, *aging, *shares, pool.private)


def nodes(pool: Pool, only: QuerySet[Node] | None = None) -> list[engine.Node]:
    @cache
    def nature(is_root: bool, *lists: str) -> tuple[frozenset[engine.Standing], frozenset[str]]:
        return accounts.admitted(pool, is_root), frozenset().union(*map(json.loads, lists))

    superseded = Attempt.objects.open().filter(superseded=True)
    clearing = set(superseded.values_list("node", flat=True))
    rows = (
        (pool.nodes.all() if only is None else only)
        .annotate(live=Q(state=NodeState.UP, fault=""))
        .values_list(
            *("pk", "name", "cpus", "memory_mb", "gpus", "live", "drained", "is_root"),
            *(Cast(name, TextField()) for name in ("labels", "reported_labels")),
        )
    )
    return [engine.Node._make((*row[1:7], *nature(*row[7:]), row[0] in clearing)) for row in rows]


def dataset_problems(jobs: Iterable[engine.Job]) -> dict[str, str]:
    if not (names := {job.dataset for job in jobs if job.dataset}):
        return {}
    found = Dataset.objects.filter(name__in=names).defer("contents")
    problems = dict.fromkeys(names, "has been deleted") | {
        d.name: d.standing.problem for d in found
    }
    return {name: problem for name, problem in problems.items() if problem}


def awaited(jobs: Iterable[engine.Job]) -> dict[int, engine.Awaited]:
    lists = {id(job.after): job.after.jobs for job in jobs if job.after}
    return {
        pk: engine.Awaited(state)
        for some in batches(set[int]().union(*lists.values()))
        for pk, state in Job.objects.filter(pk__in=some).values_list("pk", "state")
    }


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
        user: engine.Share(weight, faded(used, (now - at).total_seconds(), half_life_s))
        for user, weight, used, at in (rows if pool.fair_share else ())
    }
