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
from scheduler.engine.node_rules import Taint
from scheduler.engine.usage import decayed
from scheduler.engine.words import RESOURCES
from scheduler.models import (
    Attempt,
    Job,
    JobArray,
    JobState,
    MaintenanceWindow,
    Node,
    NodeState,
    Pool,
)
from scheduler.queries import access
from scheduler.queries.snapshots.jobs import json_list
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
    known_claims: Sequence[engine.Claim] | None = None,
) -> engine.Snapshot:
    """Read what the queue refers to. Given its `samples` and `owners`, it is not gone through."""
    samples = queue if samples is None else samples
    owners = {job.owner for job in queue} if owners is None else owners
    known_nodes = known_nodes or nodes(pool)
    known_claims = claims(pool, known_nodes, now) if known_claims is None else known_claims
    return engine.Snapshot(
        now=now.timestamp(),
        pool=rules(pool),
        nodes=known_nodes,
        running=running,
        queue=queue,
        dataset_problems=dataset_problems(samples),
        awaited=awaited(samples),
        array_caps=array_caps(samples),
        quotas=quotas(pool),
        shares=shares(pool, now),
        switches=switches_of(pool),
        barred=access.barred(pool, owners),
        claims=[claim for claim in known_claims if claim.end > now.timestamp()],
    )


def rules(pool: Pool) -> engine.Pool:
    return engine.Pool(
        name=pool.name,
        aging_step_s=pool.aging_step_s,
        aging_cap=pool.aging_cap,
        fair_share=pool.fair_share,
        half_life_s=pool.fair_share_half_life_s,
        private=pool.private,
        preemption=pool.preemption,
        preempt_min_runtime_s=pool.preempt_min_runtime_s,
        preempt_grace_s=pool.preempt_grace_s,
        preemptible_beyond_quota=pool.preemption and pool.preemptible_beyond_quota,
        reset_s=pool.reset_s or 0,
        paused=pool.paused,
        short_first=pool.is_short_first,
        guard_s=pool.guard_s,
    )


def claims(pool: Pool, of_nodes: Sequence[engine.Node], now: datetime) -> list[engine.Claim]:
    """Read the maintenance windows and the resets that are not over."""
    resetting: defaultdict[float, set[str]] = defaultdict(set)
    if pool.reset_s:
        for node in pool.nodes.filter(resetting_until__gt=now).only("name", "resetting_until"):
            resetting[(node.resetting_until or now).timestamp()].add(node.name)
    resets = [engine.Claim.for_reset(frozenset(names), end) for end, names in resetting.items()]
    return [*(claim_of(w, of_nodes) for w in pool.maintenance_windows.not_over(now)), *resets]


def claim_of(window: MaintenanceWindow, of_nodes: Sequence[engine.Node]) -> engine.Claim:
    return engine.Claim(
        nodes=window.node_names or frozenset(node.name for node in of_nodes),
        start=window.starts_at.timestamp(),
        end=window.ends_at.timestamp(),
        purpose=f"maintenance ({window.reason})",
    )


def nodes(pool: Pool, only: QuerySet[Node] | None = None) -> list[engine.Node]:
    """Read the pool's nodes, or only the given ones."""
    admitted = {is_root: pool.kind.admitted(pool, is_root) for is_root in (False, True)}
    union_of = cache(lambda *lists: frozenset().union(*map(json.loads, lists)))
    taints_of = cache(lambda text: frozenset(map(Taint._make, json.loads(text))))
    superseded = Attempt.objects.open().filter(superseded=True)
    clearing = set(superseded.values_list("node", flat=True))
    rows = (pool.nodes.all() if only is None else only).annotate(
        live=Q(state=NodeState.UP, fault=""),
        # As text, equal lists are parsed once.
        given=Cast("labels", TextField()),
        reported=Cast("reported_labels", TextField()),
        foreign=Cast("foreign_gpus", TextField()),
        taint_list=Cast("taints", TextField()),
        lent_list=Cast("lent", TextField()),
    )
    flags = ("live", "drained", "is_root", "outdated", "suspect")
    lists = ("given", "reported", "foreign", "taint_list", "lent_list")
    columns = ("pk", "name", *RESOURCES, *flags, *lists)
    return [
        engine.Node(
            name=row.name,
            cpus=row.cpus,
            memory_mb=row.memory_mb,
            gpus=row.gpus,
            live=row.live,
            drained=row.drained,
            admits=admitted[row.is_root],
            labels=union_of(row.given, row.reported),
            clearing=row.pk in clearing,
            outdated=row.outdated,
            foreign_gpus=union_of(row.foreign) if pool.confinement else frozenset(),
            suspect=row.suspect and pool.quarantine,
            taints=taints_of(row.taint_list),
            lent=json_list(row.lent_list),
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
