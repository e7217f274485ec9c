"""When jobs left their GPUs idle, by their profiles. A job without GPU samples is never idle.

Samples are summed over a job's GPUs, so it is idle on all of them or on none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from django.conf import settings

from core.batches import batches
from profiling.models import ProfileRun, Window
from profiling.series.advice import IDLE_GPU_PERCENT
from profiling.series.digests import WINDOW_S, GroupStats, window_of
from profiling.series.metrics import TaskGroup

MIN_WATCHED_S = 60
"""Most jobs load their data before they compute."""

Span = tuple[float, float]


class GpuWindow(NamedTuple):
    """A whole job's GPU samples in one window."""

    first: float
    last: float
    gpu_sum: float
    gpu_samples: float

    def is_idle(self, gpus: int) -> bool:
        return self.gpu_sum < IDLE_GPU_PERCENT * gpus * self.gpu_samples


def at_present(gpus_by_job: Mapping[int, int], now: float) -> set[int]:
    """Return the jobs whose GPUs were idle throughout this window of samples and the one before."""
    readings = defaultdict(list)
    for job_id, reading in _readings(gpus_by_job, now - WINDOW_S):
        readings[job_id].append(reading)
    return {
        job_id
        for job_id, own in readings.items()
        if all(each.is_idle(gpus_by_job[job_id]) for each in own)
        and sum(each.last - each.first for each in own) >= MIN_WATCHED_S
    }


def by_window(gpus_by_job: Mapping[int, int], since: float) -> dict[int, list[Span]]:
    """Return the windows in which each job was idle."""
    spans = defaultdict(list)
    for job_id, reading in _readings(gpus_by_job, since):
        if reading.is_idle(gpus_by_job[job_id]):
            spans[job_id].append((reading.first, reading.last + 1))
    return spans


def by_whole_run(gpus_by_job: Mapping[int, int]) -> dict[int, list[Span]]:
    """Return the sampled time of each job that was idle on average. This reads one row a job."""
    own = ProfileRun.objects.filter(cluster=settings.SHUNTER_CLUSTER)
    idle = own.filter(gpu_efficiency__lt=IDLE_GPU_PERCENT / 100)
    return {
        job_id: [(first, last + 1)]
        for some in batches(gpus_by_job)
        for job_id, first, last in idle.filter(job__in=some).values_list(
            "job", "first_sample", "last_sample"
        )
        if first and last
    }


def _readings(gpus_by_job: Mapping[int, int], since: float) -> Iterator[tuple[int, GpuWindow]]:
    # A digest's first row is the whole job's: the fields of a TaskGroup, then of a GroupStats.
    places = [len(TaskGroup._fields) + GroupStats._fields.index(name) for name in GpuWindow._fields]
    own = Window.objects.filter(run__cluster=settings.SHUNTER_CLUSTER)
    for some in batches(gpus_by_job):
        windows = own.filter(run__job__in=some, start__gte=window_of(int(since)))
        for job_id, row in windows.values_list("run__job", "digest__groups__0"):
            if (reading := GpuWindow._make(row[n] for n in places)).gpu_samples:
                yield job_id, reading
