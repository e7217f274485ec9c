"""A pool with backfill, a topology, fair share, a quota, a past month, and a trace to replay."""

import random
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils import timezone

from scheduler.demo.history import seed_month
from scheduler.demo.queues import create_testbed, user_called
from scheduler.forecasting import replays
from scheduler.models import Job, Pool
from scheduler.services import cycles, maintenance, nodes, quotas, shares, submissions
from scheduler.services.job_spec import JobSpec
from topology.services import import_file

POOL, HOUR = "training", 3600
NETWORK = """# Demo data
SwitchName=spine Switches=leaf[1-3]
SwitchName=leaf1 Nodes=gpu[01-04]
SwitchName=leaf2 Nodes=gpu[05-08]
SwitchName=leaf3 Nodes=gpu[09-12]
"""


@transaction.atomic
def seed_training(admin: User) -> None:
    if Pool.objects.filter(name=POOL).exists():
        return
    pool = create_testbed(
        admin,
        POOL,
        "Each lease ends at its time limit.",
        policy="backfill",
        topology=import_file(by=admin, name="demo-training", text=NETWORK).topology,
        fair_share=True,
    )
    for hosts, model in (("gpu[01-08]", "h100"), ("gpu[09-12]", "a100")):
        nodes.add(by=admin, pool=pool, name=hosts, labels=[model], cpus=64, memory_mb=2**19, gpus=8)
    quotas.put(by=admin, pool=pool, user=user_called("demo-student"), max_gpus=12)
    shares.put(by=admin, pool=pool, user=user_called("demo-research"), weight=4)
    seed_month(pool)

    def submit(name: str, owner: str, hours: float, gpus: int = 8, **rest: Any) -> Job:
        size: dict[str, Any] = {
            "gpus": gpus,
            "cpus": 8 * gpus or 4,
            "time_limit_s": int(hours * HOUR),
        }
        spec = JobSpec(pool=pool, name=name, **size | rest)
        [job] = submissions.submit([spec], by=user_called(f"demo-{owner}") if owner else admin)
        cycles.run(pool.pk)
        return job

    submit("pretrain-7b", "research", 6, nodes=6, labels=["h100"])
    prepare = submit("tokenize", "research", 2, gpus=0)
    submit("long-context", "research", 9, nodes=2)
    sweep = submit("lr-sweep", "student", 1.5, gpus=2, array="0-7", array_cap=3)
    scale_up = submit("scale-up", "release", 4, nodes=10, priority=5)
    submit("distil", "ci", 8, nodes=2)
    submit("finetune", "research", 3, after=[prepare.pk])
    submit("ablation", "student", 2)
    submit("pick-best", "student", 0.5, gpus=1, after_arrays=[sweep.array_id])
    submit("evaluate", "release", 1, after=[scale_up.pk])
    submit("your-experiment", "", 12, nodes=3)  # So that the front page has a likely start.
    start = (timezone.now() + timedelta(hours=20)).replace(minute=0, second=0, microsecond=0)
    times = {"starts_at": start, "ends_at": start + timedelta(hours=4)}
    maintenance.create(by=admin, pool=pool, nodes="gpu[01-04]", reason="New firmware", **times)
    submit("day-of-runs", "ci", 24, nodes=9)
    replays.start(by=admin, file=ContentFile(_trace().encode(), "demo-made-up.swf"))
    replays.start(by=admin, pool=pool, node="gpu01")


def _trace() -> str:
    rng, lines, clock = random.Random(1), ["; Demo data", "; MaxProcs: 64"], 0
    for number in range(1, 1501):
        clock += int(rng.expovariate(1 / 900))
        width, ran = 2 ** rng.randint(0, 6), int(rng.lognormvariate(7, 1.2)) + 1
        limit = ran * rng.randint(1, 4)
        lines.append(f"{number} {clock} -1 {ran} {width} -1 -1 {width} {limit}" + " -1" * 9)
    return "\n".join(lines)
