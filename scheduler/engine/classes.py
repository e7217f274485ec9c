"""A queue in classes of jobs that a cycle treats alike, so that it costs little however deep.

Within a cycle, capacity and quotas only get scarcer. So once one job of a class has to wait, all
the younger ones do, and for the same reason. A cycle looks no further into a class than that job,
which is the class's representative.
"""

import heapq
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from scheduler.engine import order
from scheduler.engine.aging import DEFAULT_PRIORITY, effective_priorities
from scheduler.engine.snapshot import Job, Snapshot

AGE = attrgetter("submitted_at", "id")
FEW = 50
"""Up to this many jobs join or leave a class one by one. For more, its list is made again."""


class Distinctions(NamedTuple):
    """What else a pool's rules tell jobs apart by, beyond what all pools do."""

    owner: bool = False
    time_limit: bool = False
    run_time: bool = False
    identity: bool = False
    """A site's plugin may look at anything, so each job is a class of its own."""

    def key(self, job: Job, effective_priority: int) -> Hashable:
        """Return all that a built-in plugin or policy may base an answer on."""
        return (
            job.request,
            effective_priority,
            job.priority == DEFAULT_PRIORITY,
            job.held,
            job.dataset,
            id(job.after),  # An array's jobs share one After, which may be long to hash.
            job.not_before,
            job.array,
            job.preemptible,
            self.owner and job.owner,
            self.time_limit and (job.time_limit_s, job.grace_s),
            self.run_time and job.expected_s,
            (self.identity or job.promise is not None) and job.id,
        )


@dataclass(eq=False, slots=True)
class JobClass:
    key: Hashable
    priority: int
    """The effective priority of its jobs."""
    jobs: list[Job]
    """The oldest first. It is never empty."""

    def add(self, jobs: Sequence[Job]) -> None:
        if len(jobs) > FEW:
            self.jobs = sorted([*self.jobs, *jobs], key=AGE)
            return
        for job in jobs:
            insort(self.jobs, job, key=AGE)

    def remove(self, jobs: Sequence[Job]) -> None:
        if len(jobs) > FEW:
            gone = {job.id for job in jobs}
            self.jobs = [job for job in self.jobs if job.id not in gone]
            return
        for job in jobs:
            del self.jobs[self.index(job)]

    def index(self, job: Job) -> int:
        return bisect_left(self.jobs, AGE(job), key=AGE)


class ClassedQueue:
    """A pool's queued jobs. Those that are added have no class until the next `classify`."""

    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self.owners: Counter[str] = Counter()
        self.classes: dict[Hashable, JobClass] = {}
        self.class_of: dict[int, JobClass] = {}
        self._unclassed: dict[int, Job] = {}
        self._distinctions = Distinctions()

    def add(self, jobs: Sequence[Job]) -> None:
        by_id = {job.id: job for job in jobs}
        self.jobs |= by_id
        self._unclassed |= by_id
        self.owners.update(job.owner for job in jobs)

    def remove(self, job_ids: Iterable[int]) -> None:
        leaving = [self.jobs.pop(job_id) for job_id in job_ids if job_id in self.jobs]
        self.owners -= Counter(job.owner for job in leaving)
        self._take_from_classes(job for job in leaving if not self._unclassed.pop(job.id, None))

    def oldest_first(self) -> list[Job]:
        return sorted(self.jobs.values(), key=AGE)

    def samples(self) -> list[Job]:
        """Return jobs that have between them every dataset, dependency, array and start time."""
        return [*(each.jobs[0] for each in self.classes.values()), *self._unclassed.values()]

    def classify(self, snapshot: Snapshot, distinctions: Distinctions) -> Collection[int]:
        """Put each job in the class that it has by now, and return those that were moved."""
        if distinctions != self._distinctions:
            self.classes, self.class_of, self._unclassed = {}, {}, self.jobs.copy()
            self._distinctions = distinctions
        self._take_from_classes(aged := list(self._aged(snapshot)))
        jobs, self._unclassed = [*self._unclassed.values(), *aged], {}

        joining: defaultdict[Hashable, list[Job]] = defaultdict(list)
        priorities = effective_priorities(jobs, snapshot.pool, snapshot.now)
        for job, key in zip(jobs, map(distinctions.key, jobs, priorities), strict=True):
            joining[key].append(job)
        firsts = (some[0] for some in joining.values())
        priorities = effective_priorities(firsts, snapshot.pool, snapshot.now)
        for (key, some), priority in zip(joining.items(), priorities, strict=True):
            if (joined := self.classes.get(key)) is None:
                joined = self.classes[key] = JobClass(key, priority, [])
            joined.add(some)
            self.class_of |= dict.fromkeys(map(attrgetter("id"), some), joined)
        return [job.id for job in jobs]

    def _aged(self, snapshot: Snapshot) -> Iterator[Job]:
        """Yield the jobs whose effective priority is no longer that of their class."""
        priorities = partial(effective_priorities, pool=snapshot.pool, now=snapshot.now)
        aging = [c for c in self.classes.values() if c.jobs[0].priority == DEFAULT_PRIORITY]
        oldest, youngest = (priorities(each.jobs[end] for each in aging) for end in (0, -1))
        for each, highest, lowest in zip(aging, oldest, youngest, strict=True):
            if not highest == lowest == each.priority:
                # The priority falls with the index, so the jobs that stay form one run.
                first, end = (
                    bisect_left(each.jobs, -level, key=lambda job: -priorities([job])[0])
                    for level in (each.priority, each.priority - 1)
                )
                yield from each.jobs[:first] + each.jobs[end:]

    def _take_from_classes(self, jobs: Iterable[Job]) -> None:
        leaving: defaultdict[JobClass, list[Job]] = defaultdict(list)
        for job in jobs:
            leaving[self.class_of.pop(job.id)].append(job)
        for left, some in leaving.items():
            left.remove(some)
            if not left.jobs:
                del self.classes[left.key]


class Front:
    """The part of a classed queue that one cycle looks at, in the queue's order.

    It begins with the oldest job of each class. A job that starts uncovers the next.
    """

    def __init__(self, queue: ClassedQueue) -> None:
        self.queue, self.jobs = queue, queue.samples()
        self._depths: dict[JobClass, int] = {}
        """The index of the last job uncovered, for each class where that is not 0."""

    def begin(self, snapshot: Snapshot, ranks: order.Ranks, started: Container[int]) -> None:
        """Put the jobs in order. The cycle adds to `started` as it goes through them."""
        self._started = started
        self._key = partial(order.sort_key, pool=snapshot.pool, now=snapshot.now, ranks=ranks)
        self._key_within_tier = partial(order.key_within_tier, **self._key.keywords)
        self.jobs = order.sort(self.jobs, snapshot.pool, snapshot.now, ranks)

    def __iter__(self) -> Iterator[Job]:
        for job in self.jobs:  # What is uncovered lies ahead, so this loop comes to it.
            yield job
            if job.id in self._started:
                self.uncover_after(job)

    def uncover_after(self, job: Job) -> None:
        own = self.queue.class_of[job.id]
        depth = self._depths.get(own, 0)
        if own.jobs[depth] is job and depth + 1 < len(own.jobs):
            self._depths[own] = depth + 1
            insort(self.jobs, own.jobs[depth + 1], key=self._key)

    def representative(self, job_id: int) -> int:
        """Return the job whose start or reason holds for this one, which may be itself."""
        own = self.queue.class_of[job_id]
        last = own.jobs[self._depths.get(own, 0)]
        return job_id if AGE(self.queue.jobs[job_id]) < AGE(last) else last.id

    def representatives(self) -> dict[int, JobClass]:
        """Return each class, by the id of its last uncovered job."""
        depth = self._depths.get
        return {each.jobs[depth(each, 0)].id: each for each in self.queue.classes.values()}

    def exceptions(self) -> Iterator[Job]:
        """Yield the uncovered jobs that stand only for themselves."""
        for own, depth in self._depths.items():
            yield from own.jobs[:depth]

    def count(self, job_ids: Iterable[int]) -> int:
        """Count the jobs that these uncovered ones stand for, themselves included."""
        return sum(len(indexes) for _, indexes in map(self._represented, job_ids))

    def first(self, job_ids: Sequence[int], count: int) -> list[int]:
        """Return the first of the jobs that these stand for. They are one tier, in order."""
        runs = [
            map(own.jobs.__getitem__, indexes)
            for own, indexes in map(self._represented, job_ids[:count])
        ]
        merged = heapq.merge(*runs, key=self._key_within_tier)
        return [job.id for job in islice(merged, count)]

    def _represented(self, job_id: int) -> tuple[JobClass, range]:
        own = self.queue.class_of[job_id]
        depth = self._depths.get(own, 0)
        if own.jobs[depth].id == job_id:
            return own, range(depth, len(own.jobs))
        index = own.index(self.queue.jobs[job_id])
        return own, range(index, index + 1)
