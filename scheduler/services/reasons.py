"""Storing the engine's reasons as shared rows. The caller holds the pool's lock."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple, Self

from django.db.models import Exists, OuterRef
from django.utils import timezone

from core import sql
from scheduler import engine
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.policies import admission
from scheduler.engine.words import RESOURCES
from scheduler.models import Job, Pool, Reason
from scheduler.queries import snapshots
from scheduler.queries.snapshots.networks import switches_of

SAMPLE = 50
CONTENT = (
    *("scheduler", "code", "message", "figures", "in_line", "behind"),
    *("blocked_by", "blocked_by_count", "queued_blockers", "running_blockers"),
)


class Blockers(NamedTuple):
    first: Sequence[int]
    total: int
    queued: Sequence[int]
    running: Sequence[int]
    behind: Collection[str]
    """The keys of the queued ones' reasons."""

    @classmethod
    def of(cls, ids: Sequence[int], key_of_job: Mapping[int, str]) -> Self:
        queued = list(filter(key_of_job.__contains__, ids)) if key_of_job else []
        running = list(filterfalse(key_of_job.__contains__, ids) if queued else ids)
        behind = set(map(key_of_job.__getitem__, queued))
        return cls(ids[: Reason.SHOWN], len(ids), queued, running, behind)


class ReasonRows:
    """The rows for a set of waiting jobs, worked out before any lock is taken."""

    def __init__(
        self, pool: Pool, waits: Mapping[int, engine.Reason], keys: Mapping[int, str] = {}
    ) -> None:
        """A row's key comes from what it says, unless `keys` has one for the job."""
        self.pool, self.key_of_job = pool, dict(keys)
        shared = {key: waits[job_id] for job_id, key in keys.items()}
        known: dict[int, str] = {}
        for job_id, reason in waits.items():
            if job_id in keys:
                continue
            if (key := known.get(id(reason))) is None:
                key = digest([reason.scheduler, reason.code, reason.topic or reason.message])
                if shared.get(key, reason) != reason:
                    key = digest(repr(reason))
                shared[key], known[id(reason)] = reason, key
            self.key_of_job[job_id] = key
        distinct = {id(reason): reason for reason in shared.values()}
        contents = {identity: self._content(reason) for identity, reason in distinct.items()}
        self.rows = [Reason(pool=pool, key=k, **contents[id(why)]) for k, why in shared.items()]

    def save(self) -> dict[int, int]:
        """Write the rows that differ. Returns the id of each job's row."""
        if not self.rows:
            return {}
        stored = self.pool.reasons.values_list("key", "fingerprint", "pk")
        known = {key: (fingerprint, pk) for key, fingerprint, pk in stored}
        changed = {}
        for row in self.rows:
            fingerprint, row.pk = known.get(row.key, (row.fingerprint, None))
            if fingerprint != row.fingerprint:
                changed[row.pk] = {name: getattr(row, name) for name in ("fingerprint", *CONTENT)}
        sql.update(Reason, changed)
        sql.insert_instances([row for row in self.rows if row.pk is None])
        ids = {row.key: row.pk for row in self.rows}
        return {job_id: ids[key] for job_id, key in self.key_of_job.items()}

    def save_whole(self) -> dict[int, Reason]:
        """Write the rows that differ. Returns each job's row."""
        ids, rows = self.save(), {row.pk: row for row in self.rows}
        return {job_id: rows[pk] for job_id, pk in ids.items()}

    def _blockers(self, reason: engine.Reason) -> Blockers:
        return Blockers.of(reason.blocked_by, self.key_of_job)

    def _content(self, reason: engine.Reason) -> dict[str, Any]:
        blockers = self._blockers(reason)
        content = {
            "scheduler": reason.scheduler,
            "code": reason.code,
            "message": reason.message,
            "figures": dict(reason.figures),
            "in_line": reason.in_line,
            "behind": sorted(blockers.behind),
            "blocked_by": list(blockers.first),
            "blocked_by_count": blockers.total,
            "queued_blockers": blockers.queued,
            "running_blockers": blockers.running,
        }
        return content | {"fingerprint": digest([content[name] for name in CONTENT])}


def immediate(pool: Pool, jobs: Sequence[Job]) -> ReasonRows:
    """Return the reasons that need no cycle, such as `held`, by index in `jobs`."""
    seen, now = snapshots.of_jobs(jobs), timezone.now().timestamp()
    problems = snapshots.dataset_problems(seen)
    switches = switches_of(pool) if any(job.nodes > 1 for job in jobs) else None

    def refusals(nodes: Sequence[engine.Node]) -> dict[int, engine.Reason]:
        rules, chain = snapshots.rules(pool), engine.Chain(admission(places=pool.kind.places_jobs))
        snapshot = engine.Snapshot(now, rules, nodes, dataset_problems=problems, switches=switches)
        chain.refresh(snapshot)
        answers = (chain.prefilter(snapshot, job) for job in seen)
        return {index: reason for index, reason in enumerate(answers) if reason}

    # A few large nodes nearly always show that the jobs fit, and spare reading thousands.
    largest = {f"{name}__gte": max(getattr(j.request, name) for j in seen) for name in RESOURCES}
    few = pool.nodes.filter(**largest)[: SAMPLE + max(job.nodes for job in jobs)]
    found = refusals(snapshots.nodes(pool, few))
    if any(reason.scheduler == FitScheduler.name for reason in found.values()):
        found = refusals(snapshots.nodes(pool))
    return ReasonRows(pool, found)


def assign(pool: Pool, job_ids: Collection[int], reason: engine.Reason) -> None:
    """Give queued jobs one reason, outside any cycle."""
    [reason_id] = ReasonRows(pool, {0: reason}).save().values()
    sql.update_all(Job, job_ids, reason_id=reason_id)


def delete_unused(pool: Pool) -> None:
    pool.reasons.exclude(Exists(Job.objects.filter(reason=OuterRef("pk")))).delete()


def digest(content: Any) -> str:
    return hashlib.blake2b(json.dumps(content).encode(), digest_size=16).hexdigest()
