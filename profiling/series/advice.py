"""What a job should ask for next time, in plain words. docs/profiling.md gives the rules."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from core.words import counted, duration, memory, size
from profiling.series.summary import MIN_SIGNIFICANT_S, AdviceSignals

MEMORY_HEADROOM = 1.25
MEMORY_STEP_MB = 32
MIN_SAVING_MB = 64
MIN_TIME_S = 300
IDLE_GPU_PERCENT = 5
WARM_UP_S = 60
"""Memory growth that has lasted only this long may be a job loading its data."""
MAX_MEMORY_MB = 2**31 - 1
MAX_TIME_S = 10 * 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class AdviceInput:
    """A job's request, which is per node, its outcome, and what it used."""

    nodes: int = 1
    cpus: int | None = None
    memory_mb: int | None = None
    gpus: int = 0
    time_limit_s: int | None = None

    outcome: str = ""
    elapsed_s: float = 0
    covered_s: float = 0
    includes_pauses: bool = False

    peak_memory_kib: int | None = None
    mean_gpu_percent: float | None = None
    peak_gpu_memory_mib: int | None = None
    signs: AdviceSignals = field(default_factory=AdviceSignals)

    @property
    def shows_real_needs(self) -> bool:
        """Whether it succeeded and was sampled throughout, so that asking for less is safe."""
        unwatched_s = self.elapsed_s - self.covered_s / self.nodes
        is_whole = unwatched_s <= max(self.elapsed_s / 50, 2) and not self.includes_pauses
        return self.outcome == "succeeded" and is_whole


class Ceiling(NamedTuple):
    """The most that a job's pool can give it. None where that is unlimited or unknown."""

    memory_mb: int | None = None
    time_limit_s: int | None = None


@dataclass(frozen=True)
class Advice:
    code: str
    message: str
    change: dict[str, int] = field(default_factory=dict)


def advise(case: AdviceInput, ceiling: Callable[[], Ceiling] = Ceiling) -> list[Advice]:
    """Apply every rule. `ceiling` costs queries, so it is called only to advise asking for more."""
    return [
        *_memory(case, ceiling),
        *_cpus(case),
        *_gpus(case),
        *_time(case, ceiling),
        *_straggler(case),
        *_growth(case),
    ]


def better_request(advice: Iterable[Advice]) -> dict[str, int]:
    """Merge the changes that the advice proposes to the job's request."""
    return {name: value for each in advice for name, value in each.change.items()}


def _memory(case: AdviceInput, ceiling: Callable[[], Ceiling]) -> Iterator[Advice]:
    requested, peak = case.memory_mb, case.peak_memory_kib or 0
    if not requested:
        return
    enough = _round_memory(peak / 1024 * MEMORY_HEADROOM)
    if case.outcome == "out_of_memory":
        more = max(enough, _round_memory(requested * 2))
        text = f"It was killed for going over its {memory(requested)}, so its real need is unknown."
        yield _more("memory_mb", text, requested, more, ceiling().memory_mb)
    elif peak > requested * 1024:
        text = f"For a moment it held {size(peak)}, over its limit of {memory(requested)}."
        text += " Next time that may kill it."
        yield _more("memory_mb", text, requested, enough, ceiling().memory_mb)
    elif peak and case.shows_real_needs and enough <= min(requested / 2, requested - MIN_SAVING_MB):
        text = f"It asked for {memory(requested)} of memory and held at most {size(peak)},"
        yield Advice("less_memory", f"{text} so {memory(enough)} is enough.", {"memory_mb": enough})


def _more(name: str, why: str, requested: int, wanted: int, most: int | None) -> Advice:
    """Advise raising a field of the request to `wanted`, or as near as the pool allows."""
    code, words = ("more_memory", memory) if name == "memory_mb" else ("more_time", duration)
    if most is None or wanted <= most:
        return Advice(code, f"{why} Try {words(wanted)}.", {name: wanted})
    if most > requested:
        text = f"{why} Try {words(most)}, the most that its pool can give it."
        return Advice(code, text, {name: most})
    return Advice(code, f"{why} Its pool cannot give it more: split the work, or use another pool.")


def _cpus(case: AdviceInput) -> Iterator[Advice]:
    if not (case.cpus and case.shows_real_needs and "mean_cores" in case.signs):
        return
    mean, peak = case.signs["mean_cores"], case.signs["peak_cores"]
    if case.covered_s / case.nodes < 2:  # One sample cannot tell a short burst on many cores.
        return
    text = f"It asked for {counted(case.cpus, 'CPU')} and kept {mean:.1f} busy on average"
    enough = max(math.ceil(peak - 0.1), 1)
    if case.signs.get("sees_bursts") and enough <= case.cpus / 2:
        text += f", {peak:.1f} at most, so {enough:,} {'is' if enough == 1 else 'are'} enough."
        yield Advice("fewer_cpus", text, {"cpus": enough})
    elif (suggested := max(math.ceil(mean * 2), 1)) <= case.cpus / 2:
        text += f". Ask for {suggested:,}, though any bursts on more will then take longer."
        yield Advice("fewer_cpus", text, {"cpus": suggested})


def _gpus(case: AdviceInput) -> Iterator[Advice]:
    count = case.gpus * case.nodes
    if (
        not count
        or case.mean_gpu_percent is None
        or case.covered_s < MIN_SIGNIFICANT_S * case.nodes
    ):
        return
    if (busy := case.mean_gpu_percent / count) >= IDLE_GPU_PERCENT:
        return
    its, were = ("Its GPU", "was") if count == 1 else (f"Its {count:,} GPUs", "were")
    if busy or case.peak_gpu_memory_mib != 0:
        text = f"{its} {were} busy {busy:.1f}% of the time. It may be waiting for its data."
        yield Advice("idle_gpu", text)
    elif case.shows_real_needs:
        yield Advice("idle_gpu", f"{its} {were} never used. Ask for none.", {"gpus": 0})
    else:
        yield Advice("idle_gpu", f"{its} went unused for {duration(case.covered_s / case.nodes)}.")


def _time(case: AdviceInput, ceiling: Callable[[], Ceiling]) -> Iterator[Advice]:
    if not (limit := case.time_limit_s):
        return
    enough = _round_time(max(case.elapsed_s * 2, MIN_TIME_S))
    if case.outcome == "timeout":
        more = min(_round_time(limit * 2), MAX_TIME_S)
        text = f"It was stopped at its limit of {duration(limit)}."
        yield _more("time_limit_s", text, limit, more, ceiling().time_limit_s)
    elif case.outcome == "succeeded" and enough <= limit / 2:
        text = f"It asked for {duration(limit)} and took {duration(case.elapsed_s)}, so"
        yield Advice("less_time", f"{text} {duration(enough)} is enough.", {"time_limit_s": enough})


def _straggler(case: AdviceInput) -> Iterator[Advice]:
    if slow := case.signs.get("straggler"):
        who = f"In step {slow['step']}, task {slow['task']} on {slow['host']}"
        did = "ran for {}" if slow["ran_longer"] else "used {} of CPU time"
        typical = duration(slow["usual_seconds"])
        text = f"{who} {did.format(duration(slow['seconds']))}, against {typical} for the others."
        yield Advice("straggler", f"{text} Share the work more evenly, or look at that host.")


def _growth(case: AdviceInput) -> Iterator[Advice]:
    if not (growth := case.signs.get("growth")):
        return
    if case.outcome == "running" and growth["seconds"] < WARM_UP_S:
        return
    start, end, seconds = growth["from_kib"], growth["to_kib"], growth["seconds"]
    text = f"Its memory grew steadily from {size(start)} to {size(end)} in {duration(seconds)}"
    text += ", which may be a leak."
    headroom_kib = (case.memory_mb or 0) * case.nodes * 1024 - end
    if case.outcome == "running" and headroom_kib > 0 and end > start:
        left_s = headroom_kib / (end - start) * seconds
        text += f" At that rate it reaches its limit in {duration(left_s)}."
    yield Advice("growing_memory", text)


def _round_memory(megabytes: float) -> int:
    step = 512 if megabytes > 2048 else MEMORY_STEP_MB
    return min(max(math.ceil(megabytes / step), 1) * step, MAX_MEMORY_MB)


def _round_time(seconds: float) -> int:
    step = next((step for step in (3600, 300) if seconds >= 3 * step), 60)
    return math.ceil(seconds / step) * step
