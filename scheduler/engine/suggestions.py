"""The changes to a waiting job that would start it sooner, each tried on a copy of its pool."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from core.words import counted, listed, spelled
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
MOVING = 0.5
"""Another pool counts as a change of this size, where halving the CPUs is 0.5."""

Change = Mapping[str, int]


class Suggestion(NamedTuple):
    size: float
    start: float
    change: Mapping[str, int | str]
    words: str
    """As in “starts now …”."""


Elsewhere = Callable[[], tuple[Trials, Job]]
"""Reads another pool. Gives its trials, and the job as it would be there."""


def suggest(
    trials: Trials,
    job: Job,
    expected: float = NEVER,
    *,
    advised: Change | None = None,
    pools: Mapping[str, Elsewhere] | None = None,
) -> list[Suggestion]:
    """The smallest change first. When time is up, it gives those that it has found."""
    found: list[Suggestion] = []
    if expected > trials.now + MINUTE and not job.held:
        search = _Search(trials, job, min(expected, trials.now + 3650 * DAY) - MINUTE)
        with suppress(TimeIsUp):
            for each in search.run(advised or {}, pools or {}):
                found.append(each)
    unique = {tuple(each.change.items()): each for each in reversed(found)}
    return sorted(unique.values(), key=lambda each: (each.size, each.start))


class _Search:
    def __init__(self, trials: Trials, job: Job, by: float) -> None:
        self.trials, self.job, self.now = trials, job, trials.now
        self.by = max(by, self.now)
        self.candidates = {
            field: steps for field in FIELDS if (steps := _smaller_values(job, field))
        }

    def run(self, advised: Change, pools: Mapping[str, Elsewhere]) -> Iterator[Suggestion]:
        """The cheap trials come first: a start at once needs no look ahead."""
        smaller = {field: to for field, to in advised.items() if to < _value(self.job, field)}
        at_once = [each for field in self.candidates for each in self.turn(field, self.now)]
        yield from at_once or self.turn_all()
        yield from self.take_advice(smaller)
        for name, elsewhere in pools.items():
            trials, moved = elsewhere()
            if (start := trials.start_of(moved, self.by)) < NEVER:
                yield Suggestion(
                    MOVING, max(start, self.now), {"pool": name}, f"in the pool {name}"
                )
        for field in self.candidates:
            yield from self.turn(field, self.by)

    def turn(self, field: str, by: float) -> Iterator[Suggestion]:
        if (found := self.largest(field, {}, by)) is None:
            return
        yield self.suggestion({field: found[0]}, found[1], _or_less(field, found[0]))
        best = self.start_with({field: self.candidates[field][0]}, found[1] - MINUTE)
        if self.now < best < NEVER and (found := self.largest(field, {}, best)):
            yield self.suggestion({field: found[0]}, found[1], _or_less(field, found[0]))

    def turn_all(self) -> Iterator[Suggestion]:
        """For a job that is short of several things: all at their least, then each raised."""
        change = {field: steps[0] for field, steps in self.candidates.items()}
        if len(change) < 2 or self.start_with(change, self.now) == NEVER:
            return
        for field in reversed(self.candidates):
            others = {name: to for name, to in change.items() if name != field}
            if self.start_with(others, self.now) < NEVER:
                change = others
            elif found := self.largest(field, others, self.now):
                change[field] = found[0]
        if change:
            yield self.suggestion(change, self.now, _all_of(change))

    def take_advice(self, change: Change) -> Iterator[Suggestion]:
        if change and (start := self.start_with(change, self.by)) < NEVER:
            yield self.suggestion(change, start, f"{_all_of(change)}, as its last profile advises")

    def largest(self, field: str, others: Change, by: float) -> tuple[int, float] | None:
        """The largest value with which it starts by then, and when."""
        starts: dict[int, float] = {}

        def is_late(value: int) -> bool:
            starts[value] = self.start_with({**others, field: value}, by)
            return starts[value] == NEVER

        steps = self.candidates[field]
        if is_late(steps[0]):
            return None
        value = steps[bisect_left(steps, True, lo=1, key=is_late) - 1]
        return value, starts[value]

    def start_with(self, change: Change, by: float) -> float:
        return NEVER if by < self.now else self.trials.start_of(changed(self.job, change), by)

    def suggestion(self, change: Change, start: float, words: str) -> Suggestion:
        size = sum(1 - to / _value(self.job, field) for field, to in change.items())
        return Suggestion(size, start, change, f"with {words}")


def changed(job: Job, change: Change) -> Job:
    request = job.request._replace(**{k: to for k, to in change.items() if k in SIZES})  # type: ignore[arg-type]
    return job._replace(request=request, time_limit_s=change.get("time_limit_s", job.time_limit_s))


def _value(job: Job, field: str) -> float:
    return (job.time_limit_s or NEVER) if field == "time_limit_s" else getattr(job.request, field)


def _smaller_values(job: Job, field: str) -> Sequence[int]:
    """The smaller values that are worth offering, in rising order."""
    value = _value(job, field)
    if field == "time_limit_s":
        return [limit for limit in LIMITS if min(MINUTE, value / 10) <= limit < value]
    step = 1 if field != "memory_mb" else 512 if value > 4096 else 64
    return range(step, int(value), step)


def _words(field: str, value: int) -> str:
    if field == "time_limit_s":
        return f"a limit of {spelled(value)}"
    return counted(value, "node") if field == "nodes" else amount(field, value)


def _or_less(field: str, value: int) -> str:
    if field in ("time_limit_s", "memory_mb"):
        return f"{_words(field, value)} or less"
    return _words(field, value) + " or fewer" * (value > 1)


def _all_of(change: Change) -> str:
    return listed([_words(*pair) for pair in change.items()], most=len(FIELDS))
