"""Synthetic profiles that show each kind of advice. They take the same path as real samples."""

import math
import random
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from profiling.models import ProfileRun
from profiling.series import lines
from profiling.services import intake, runs, summaries, writers

CLUSTER = "demo-cluster"
SAMPLES = 120
GB = 2**20


class DemoJob(NamedTuple):
    name: str
    user: str
    hours: float
    cpus: int
    memory_gb: int
    gpus: int
    cores: float
    """Cores kept busy by each task."""
    gigabytes: Callable[[float], float]
    """Each task's memory, as a function of the run's progress from 0 to 1."""
    gpu_percent: float = 0
    tasks: int = 1
    last_task_takes: float = 1
    outcome: str = "succeeded"


DEMO_JOBS = [
    DemoJob(
        "pretrain-1b",
        "demo-research",
        20,
        48,
        256,
        4,
        9,
        lambda at: 40 + 8 * (at % 0.2 > 0.18),
        93,
        4,
    ),
    DemoJob("vision-finetune", "demo-research", 6, 16, 64, 2, 15.5, lambda at: 41, 7),
    DemoJob(
        "vision-finetune",
        "demo-research",
        2,
        32,
        64,
        2,
        24,
        lambda at: 30 + 18 * min(at * 5, 1),
        160,
    ),
    DemoJob("notebook", "demo-student", 9, 16, 128, 1, 0.3, lambda at: 2 + 3 * (at > 0.4)),
    DemoJob("tokenize", "demo-ci", 3, 4, 16, 0, 0.95, lambda at: 2.4, tasks=4, last_task_takes=2.5),
    DemoJob(
        "serve-evals",
        "demo-release",
        5,
        8,
        32,
        0,
        6,
        lambda at: 4 + 28.3 * at,
        outcome="out_of_memory",
    ),
]


def seed() -> None:
    if ProfileRun.objects.filter(cluster=CLUSTER).exists():
        return
    for job, demo in enumerate(DEMO_JOBS, start=4101):
        length = timedelta(hours=demo.hours)
        began = timezone.now() - length - timedelta(hours=7 * (4107 - job))
        request = (1, demo.cpus, demo.memory_gb * 1024, demo.gpus, 86_400)
        runs.begin(
            [runs.JobStart(job, demo.name, demo.user, *request, "")], at=began, cluster=CLUSTER
        )
        samples = enumerate(_samples(job, demo, int(began.timestamp())))
        parsed = lines.parse(samples, cluster=CLUSTER, precision="s", now=None)
        result = intake.store(parsed, writers.ClusterWriter())
        runs.record_states({job: (demo.outcome, began + length)}, cluster=CLUSTER)
        summaries.refresh(result.run_ids)


def _samples(job: int, demo: DemoJob, began: int) -> Iterator[str]:
    rng, seconds = random.Random(job), int(demo.hours * 3600 / SAMPLES)
    for n in range(1, SAMPLES + 1):
        at, head, time = n / SAMPLES, f"task,job={job},host=rig1", began + n * seconds
        idle = f"RSS=9000,HWM=2000,CPUUtilization=0,Interval={seconds}"
        yield f"{head},step=batch,task=0 {idle} {time}"
        for task in range(demo.tasks):
            if task < demo.tasks - 1 and at > 1 / demo.last_task_takes:
                continue
            kib, cores = demo.gigabytes(at) * GB, demo.cores * rng.uniform(0.9, 1.03)
            fields = {
                "RSS": kib * 1.02,
                "HWM": kib,
                "CPUTime": cores * seconds,
                "Interval": seconds,
            }
            fields["CPUUtilization"] = cores * 100
            fields["ReadMB"] = cores * seconds * (3 + math.sin(n / 5))
            fields["WriteMB"] = seconds * (40 if n % 24 == 23 else 0.1)
            if demo.gpus:
                fields["GPUUtilization"] = demo.gpu_percent * rng.uniform(0.9, 1.05)
                fields["GPUMemMB"] = 61_000 if demo.gpu_percent else 0
            values = ",".join(f"{name}={value:.2f}" for name, value in fields.items())
            yield f"{head},step=0,task={task} {values} {time}"
