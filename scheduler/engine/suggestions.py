"""The changes to a waiting job that would start it sooner, each tried on a copy of its pool."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from core.words import counted, exact_duration, listed
from scheduler.engine.snapshot import NEVER, Job
from scheduler.engine.trials import MINUTE, TimeIsUp, Trials
from scheduler.engine.words import amount

HOUR, DAY = 3600, 86_400
LIMITS = [
    *(10, 20, 30),
    *range(MINUTE, 10 * MINUTE, MINUTE),
    *range(10 * MINUTE, 2 * HOUR, 5 * MINUTE),
    *range(2 * HOUR, 12 * HOUR, HOUR // 2),
    *range(12 * HOUR, 3 * DAY, HOUR),
    *range(3 * DAY, 366 * DAY, DAY),
]
SIZES = ("gpus", "nodes", "cpus", "memory_mb")
FIELDS = ("time_limit_s", *SIZES)
POOL_CHANGE_SIZE = 0.5
"""Another pool counts as a change of this size, where halving the CPUs is 0.5."""
PREEMPTIBLE_SIZE = 0.3

Change = Mapping[str, int]


class Suggestion(NamedTuple):
    """A change to a job, and when the job would then start."""

    size: float
    """How much the job gives up: the fractions cut from each field, added up."""
    start: float
    change: Mapping[str, int | str]
    words: str
    """The change in words, to complete “starts now …”."""


Elsewhere = Callable[[], tuple[Trials, Job]]
"""Reads another pool, and returns its trials and the job as it would be there."""


def suggest(
    trials: Trials,
    job: Job,
    expected: float = NEVER,
    *,
    advised: Change | None = None,
    pools: Mapping[str, Elsewhere] | None = None,
) -> list[Suggestion]:
    """Return changes that start the job before `expected`, the smallest first.

    When the trials run out of time, return those found so far.
    """
    found: list[Suggestion] = []
    if expected > trials.now + MINUTE and not (job.held or job.promise):
        search = _Search(trials, job, min(expected, trials.now + 3650 * DAY) - MINUTE)
        with suppress(TimeIsUp):
            for each in search.run(advised or {}, pools or {}):
                found.append(each)
    unique = {tuple(each.change.items()): each for each in reversed(found)}
    return sorted(unique.values(), key=lambda each: (each.size, each.start))


class _Found(NamedTuple):
    value: int
    start: float


class _Search:
    """Looks for changes with which the job starts by a given time."""

    def __init__(self, trials: Trials, job: Job, by: float) -> None:
        self.trials, self.job, self.now = trials, job, trials.now
        self.by = max(by, self.now)
        self.candidates = {
            field: values for field in FIELDS if (values := _smaller_values(job, field))
        }

    def run(self, advised: Change, pools: Mapping[str, Elsewhere]) -> Iterator[Suggestion]:
        """Yield suggestions, the cheap trials first: a start at once takes only one cycle."""
        smaller = {field: to for field, to in advised.items() if to < _value(self.job, field)}
        yield from self.volunteer()
        at_once = [each for field in self.candidates for each in self.reduce(field, self.now)]
        yield from at_once or self.reduce_all()
        yield from self.take_advice(smaller)
        for name, elsewhere in pools.items():
            trials, moved = elsewhere()
            if (start := trials.start_of(moved, self.by)) < NEVER:
                yield Suggestion(
                    POOL_CHANGE_SIZE, max(start, self.now), {"pool": name}, f"in the pool {name}"
                )
        for field in self.candidates:
            yield from self.reduce(field, self.by)

    def reduce(self, field: str, by: float) -> Iterator[Suggestion]:
        """Yield the least cut to one field that helps, then the least that helps most."""
        if (found := self.largest(field, {}, by)) is None:
            return
        yield self.suggestion({field: found.value}, found.start, _or_less(field, found.value))
        best = self.start_with({field: self.candidates[field][0]}, found.start - MINUTE)
        if self.now < best < NEVER and (found := self.largest(field, {}, best)):
            yield self.suggestion({field: found.value}, found.start, _or_less(field, found.value))

    def reduce_all(self) -> Iterator[Suggestion]:
        """Cut every field to its minimum, then raise each as far as the job still starts now."""
        change = {field: values[0] for field, values in self.candidates.items()}
        if len(change) < 2 or self.start_with(change, self.now) == NEVER:
            return
        for field in reversed(self.candidates):
            others = {name: to for name, to in change.items() if name != field}
            if self.start_with(others, self.now) < NEVER:
                change = others
            elif found := self.largest(field, others, self.now):
                change[field] = found.value
        if change:
            yield self.suggestion(change, self.now, _all_of(change))

    def volunteer(self) -> Iterator[Suggestion]:
        pool, change = self.trials.simulation.initial.pool, {"preemptible": True}
        could_help = pool.preemptible_beyond_quota and not self.job.preemptible
        if could_help and (start := self.start_with(change, self.by)) < NEVER:
            yield Suggestion(PREEMPTIBLE_SIZE, start, change, "if it may be preempted")

    def take_advice(self, change: Change) -> Iterator[Suggestion]:
        if change and (start := self.start_with(change, self.by)) < NEVER:
            yield self.suggestion(change, start, f"{_all_of(change)}, as its last profile advises")

    def largest(self, field: str, others: Change, by: float) -> _Found | None:
        """Find the field's largest value with which the job starts by then."""
        starts: dict[int, float] = {}

        def is_late(value: int) -> bool:
            starts[value] = self.start_with({**others, field: value}, by)
            return starts[value] == NEVER

        values = self.candidates[field]
        if is_late(values[0]):
            return None
        value = values[bisect_left(values, True, lo=1, key=is_late) - 1]
        return _Found(value, starts[value])

    def start_with(self, change: Change, by: float) -> float:
        return NEVER if by < self.now else self.trials.start_of(changed(self.job, change), by)

    def suggestion(self, change: Change, start: float, words: str) -> Suggestion:
        size = sum(1 - to / _value(self.job, field) for field, to in change.items())
        return Suggestion(size, start, change, f"with {words}")


def changed(job: Job, change: Change) -> Job:
    """Return the job with a suggestion's change made."""
    request = job.request._replace(**{k: to for k, to in change.items() if k in SIZES})  # type: ignore[arg-type]
    return job._replace(
        request=request,
        time_limit_s=change.get("time_limit_s", job.time_limit_s),
        preemptible=bool(change.get("preemptible", job.preemptible)),
    )


def _value(job: Job, field: str) -> float:
    return (job.time_limit_s or NEVER) if field == "time_limit_s" else getattr(job.request, field)


def _smaller_values(job: Job, field: str) -> Sequence[int]:
    """Return the smaller values that are worth offering, in rising order."""
    value = _value(job, field)
    if field == "time_limit_s":
        return [limit for limit in LIMITS if min(MINUTE, value / 10) <= limit < value]
    step = 1 if field != "memory_mb" else 512 if value > 4096 else 64
    return range(step, int(value), step)


def _words(field: str, value: int) -> str:
    if field == "time_limit_s":
        return f"a limit of {exact_duration(value)}"
    return counted(value, "node") if field == "nodes" else amount(field, value)


def _or_less(field: str, value: int) -> str:
    if field in ("time_limit_s", "memory_mb"):
        return f"{_words(field, value)} or less"
    return _words(field, value) + " or fewer" * (value > 1)


def _all_of(change: Change) -> str:
    return listed([_words(*pair) for pair in change.items()], max_items=len(FIELDS))
