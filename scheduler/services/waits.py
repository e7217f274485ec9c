"""Stores why each job of a cycle waits, class by class, so that few jobs' rows are written."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Set
from typing import NamedTuple

from core import sql
from core.batches import batches
from scheduler import engine
from scheduler.engine.classes import Front, JobClass
from scheduler.engine.policies.strict import is_behind_a_tier
from scheduler.models import Job, Policy, Pool, Reason
from scheduler.queries.snapshots import QueueCache, Stored
from scheduler.services.reasons import Blockers, ReasonRows, digest

ROWS_PER_BATCH = 5000
"""Jobs are written in runs of neighbours, so that each page of the table is visited once."""
MAX_OWN_ROWS, MIN_JOBS_FOR_OWN_ROW = 100, 500


class Written(NamedTuple):
    jobs: Mapping[int, Stored]
    """The rows that had to change."""
    by_class: Mapping[JobClass, Stored]
    exceptions: Collection[int]
    """The jobs that were decided apart from their class."""


class Waits(ReasonRows):
    """A cycle's reasons, each of which holds for all the jobs that a representative stands for."""

    def __init__(
        self, pool: Pool, cache: QueueCache, front: Front, waits: Mapping[int, engine.Reason]
    ) -> None:
        self._cache, self._front, self._waits = cache, front, waits
        self._classes = front.representatives()
        # Under fcfs, all but the first have one reason anyway.
        keys = {} if pool.policy == Policy.FCFS else self._own_keys(by_priority=pool.is_strict)
        super().__init__(pool, waits, keys)

    def store(self, skip: Set[int]) -> Written:
        """Write the reasons, and to the jobs whose reason or effective priority has changed."""
        cache, reason_of = self._cache, self.save().get
        by_class = {each: (reason_of(pk), each.priority) for pk, each in self._classes.items()}
        class_of, before = cache.queue.class_of, cache.stored_for_class.get
        wanted = {pk: by_class[class_of[pk]] for pk in cache.unchecked}
        for each, values in by_class.items():
            if before(each, values) != values:
                wanted |= {job.id: values for job in each.jobs}
        exceptions = [job.id for job in self._front.exceptions()]
        wanted |= {pk: (reason_of(pk), class_of[pk].priority) for pk in exceptions}

        stored = cache.stored
        changed = {pk: to for pk, to in wanted.items() if to != stored[pk] and pk not in skip}
        _write(changed, stored)
        return Written(changed, by_class, exceptions)

    def _own_keys(self, *, by_priority: bool) -> dict[int, str]:
        """Give the largest groups with one request a row of their own, whatever it says.

        An ending can change such a group's reason, say from "no room" to "room is reserved". Its
        row is then rewritten, and its jobs are left alone.
        """
        groups: defaultdict[Hashable, list[int]] = defaultdict(list)
        # Where most jobs are a class of their own, grouping them would cost more than it saves.
        if len(self._cache.queue.jobs) >= max(MIN_JOBS_FOR_OWN_ROW, 2 * len(self._classes)):
            for pk, each in self._classes.items():
                if (reason := self._waits.get(pk)) and reason.in_line:
                    groups[each.jobs[0].request, by_priority and each.priority].append(pk)
        sizes = {key: sum(len(self._classes[pk].jobs) for pk in ids) for key, ids in groups.items()}
        keys: dict[int, str] = {}
        for group in heapq.nlargest(MAX_OWN_ROWS, sizes, key=sizes.__getitem__):
            is_unanimous = len({id(self._waits[pk]) for pk in groups[group]}) == 1
            if is_unanimous and sizes[group] >= MIN_JOBS_FOR_OWN_ROW:
                keys |= dict.fromkeys(groups[group], digest(repr(group)))
        return keys

    def _blockers(self, reason: engine.Reason) -> Blockers:
        ids, front = reason.blocked_by, self._front
        if is_behind_a_tier(reason.scheduler, reason.code) and (count := front.count(ids)) > len(
            ids
        ):
            # The rest of a large tier is found by its priority, when someone asks.
            first = front.first(ids, Reason.SHOWN)
            queued = first if count == len(first) else []
            return Blockers(first, count, queued, [], {self.key_of_job[pk] for pk in ids})
        in_queue = filter(self._cache.queue.jobs.__contains__, ids)
        keys = {pk: self.key_of_job.get(front.representative(pk)) for pk in in_queue}
        return Blockers.of(ids, {pk: key for pk, key in keys.items() if key})


def _write(changed: Mapping[int, Stored], stored: Mapping[int, Stored]) -> None:
    for neighbours in batches(sorted(changed), ROWS_PER_BATCH):
        alike: defaultdict[tuple[int | None, int | None], list[int]] = defaultdict(list)
        for job_id in neighbours:
            (reason_id, priority), (_, old_priority) = changed[job_id], stored[job_id]
            # Setting the priority rewrites index entries, even if it is the same.
            alike[reason_id, None if priority == old_priority else priority].append(job_id)
        for (reason_id, new_priority), some in alike.items():
            columns = {} if new_priority is None else {"effective_priority": new_priority}
            sql.update_all(Job, some, reason_id=reason_id, **columns)
