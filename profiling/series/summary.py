"""Summarises a job and each of its steps from the job's digests."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from profiling.series import digests
from profiling.series.digests import Digest, GroupStats
from profiling.series.metrics import WHOLE_JOB, Metric, TaskGroup
from profiling.series.schema import BATCH
from profiling.series.tracks import FloatArray

MIN_SIGNIFICANT_S = 5
STRAGGLER_RATIO = 1.5
MIN_GROWTH_R2 = 0.9
MIN_GROWTH_KIB = 32 * 1024
MAX_STORED_INT = 2**62


class ResourceUsage(NamedTuple):
    """What a job or a step used."""

    first_sample: int
    last_sample: int
    samples: int
    peak_rss_kib: int | None
    """The highest of any one task, as are the next three peaks."""
    peak_mapped_kib: int | None
    peak_cpu_percent: float | None
    peak_gpu_memory_mib: int | None
    peak_total_rss_kib: int | None
    """The highest sum over all tasks at one moment."""
    peak_memory_kib: int | None
    """For a step, the peak over all its tasks. For a job, the peak on its fullest host."""
    cpu_time_s: float
    read_mib: float
    write_mib: float
    tasks: int


class Straggler(TypedDict):
    """A task that was much slower than the others in its step. These keys are stored."""

    step: str
    task: str
    host: str
    ran_longer: bool
    """True if it ran for longer, and false if it used more CPU time."""
    seconds: float
    usual_seconds: float
    """The median of the other tasks."""


class Growth(TypedDict):
    """A steady rise in memory. These keys are stored."""

    from_kib: float
    to_kib: float
    seconds: float


class AdviceSignals(TypedDict, total=False):
    """What advice needs beyond ResourceUsage. These keys are stored, in `ProfileRun.signs`."""

    mean_cores: float
    peak_cores: float
    """This and `mean_cores` are those of the busiest host."""
    sees_bursts: bool
    """Whether samples are close enough together for `peak_cores` to show short bursts."""
    straggler: Straggler | None
    growth: Growth | None


class Summary(NamedTuple):
    usage: ResourceUsage
    steps: dict[str, ResourceUsage]
    covered_s: float
    """The time that samples cover, summed over the job's hosts."""
    mean_gpu_percent: float | None
    """Mean utilisation, summed over the job's GPUs."""
    signs: AdviceSignals


def summarise(in_order: Sequence[Digest]) -> Summary:
    stats = {
        group: GroupStats.merged(rows) for group, rows in digests.stats_by_group(in_order).items()
    }
    whole_job, hosts = stats[WHOLE_JOB], {g.host: f for g, f in stats.items() if g.by == "host"}
    tasks = {group: each for group, each in stats.items() if group.by == "task"}
    steps: defaultdict[str, dict[TaskGroup, GroupStats]] = defaultdict(dict)
    for group, each in tasks.items():
        steps[str(group.step)][group] = each

    sampled_s = {host: max(each.last - each.first, 1) for host, each in hosts.items()}
    sampled_s |= {g.host: f.covered_s for g, f in steps.get(BATCH, {}).items() if f.covered_s > 0}
    stragglers = filter(None, map(_straggler, steps.values()))
    signs = AdviceSignals(
        mean_cores=max(each.cpu_time_s / max(sampled_s[host], 1) for host, each in hosts.items()),
        peak_cores=(_highest(hosts.values(), Metric.CPU) or 0) / 100,
        sees_bursts=sum(sampled_s.values())
        <= 2.5 * sum(f.samples for f in steps.get(BATCH, tasks).values()),
        straggler=max(stragglers, key=lambda s: s["seconds"] - s["usual_seconds"], default=None),
        growth=_growth([point for each in in_order for point in each["trace"]]),
    )
    return Summary(
        usage=_usage(whole_job, list(tasks.values()), memory_groups=hosts.values()),
        steps={
            name: _usage(
                stats[TaskGroup(name)], list(own.values()), memory_groups=[stats[TaskGroup(name)]]
            )
            for name, own in steps.items()
        },
        covered_s=sum(sampled_s.values()),
        mean_gpu_percent=whole_job.gpu_sum / whole_job.gpu_samples
        if whole_job.gpu_samples
        else None,
        signs=signs,
    )


def _usage(
    total: GroupStats, tasks: Sequence[GroupStats], memory_groups: Iterable[GroupStats]
) -> ResourceUsage:
    return ResourceUsage(
        first_sample=int(total.first),
        last_sample=int(total.last),
        samples=int(total.samples),
        peak_rss_kib=_clamped_int(_highest(tasks, Metric.RSS)),
        peak_mapped_kib=_clamped_int(_highest(tasks, Metric.MAPPED)),
        peak_cpu_percent=_highest(tasks, Metric.CPU),
        peak_gpu_memory_mib=_clamped_int(_highest(tasks, Metric.GPU_MEMORY)),
        peak_total_rss_kib=_clamped_int(total.peak(Metric.RSS)),
        peak_memory_kib=_clamped_int(_highest(memory_groups, Metric.MEMORY)),
        cpu_time_s=round(total.cpu_time_s, 6),
        read_mib=round(total.read_mib, 6),
        write_mib=round(total.write_mib, 6),
        tasks=len(tasks),
    )


def _highest(stats: Iterable[GroupStats], metric: Metric) -> float | None:
    return max((peak for each in stats if (peak := each.peak(metric)) is not None), default=None)


def _clamped_int(number: float | None) -> int | None:
    return None if number is None else max(min(int(number), MAX_STORED_INT), 0)


def _straggler(tasks: Mapping[TaskGroup, GroupStats]) -> Straggler | None:
    """Find a task that ran much longer, or used much more CPU time, than all the others."""
    last_start = max(each.first for each in tasks.values())
    first_end = min(each.last for each in tasks.values())
    # Tasks that never ran together come from different tries of a requeued job.
    if len(tasks) < 2 or last_start > first_end:
        return None
    spans = {group: each.last - each.first + 1 for group, each in tasks.items()}
    work = {group: each.cpu_time_s for group, each in tasks.items()}
    for seconds in (spans, work):
        *others, slowest = sorted(seconds, key=seconds.__getitem__)
        runner_up = seconds[others[-1]]
        if seconds[slowest] >= max(runner_up * STRAGGLER_RATIO, runner_up + MIN_SIGNIFICANT_S):
            return Straggler(
                step=str(slowest.step),
                task=str(slowest.task),
                host=str(slowest.host),
                ran_longer=seconds is spans,
                seconds=seconds[slowest],
                usual_seconds=statistics.median(seconds[other] for other in others),
            )
    return None


def _growth(trace: Sequence[Sequence[float]]) -> Growth | None:
    """Detect memory that rises linearly to the end. A single jump fits a line with r² of 0.75."""
    if len(trace) < 6 or trace[-1][0] - trace[0][0] < MIN_SIGNIFICANT_S:
        return None
    times, memory = digests.resample(trace, 30)
    if np.ptp(memory) < MIN_GROWTH_KIB:
        return None
    rise, late_rise = _rise(times, memory), _rise(times[-7:], memory[-7:])
    is_steady = np.corrcoef(times, memory)[0, 1] ** 2 >= MIN_GROWTH_R2 and late_rise >= rise / 15
    if not is_steady or rise < max(MIN_GROWTH_KIB, memory.max() / 5):
        return None
    return Growth(
        from_kib=float(memory[0]), to_kib=float(memory.max()), seconds=float(np.ptp(times))
    )


def _rise(times: FloatArray, memory: FloatArray) -> float:
    return float(np.polyfit(times - times[0], memory, 1)[0] * np.ptp(times))
