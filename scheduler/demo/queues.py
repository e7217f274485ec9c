"""A strict pool with tiers of leases, and real jobs for this machine."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from core.errors import Conflict
from scheduler.models import Job, Pool
from scheduler.services import cycles, nodes, pools, sbatch_jobs, submissions
from scheduler.services.job_spec import JobSpec

LEASE_POOL = "gpu-testbed"

# Name, owner, hours since submission, priority, CPUs, GPUs, and anything else.
Lease = tuple[str, str, float, int, int, int, dict[str, Any]]
FROM_CI = {
    "link": "https://ci.example.com/evals/runs/4127",
    "metadata": {"pipeline": "nightly-evals", "run": "4127", "branch": "main"},
}
GRANTED: list[Lease] = [
    ("pretrain-1b", "demo-research", 30, 0, 48, 8, {"nodes": 2}),
    ("rlhf-rollouts", "demo-research", 9, 5, 32, 6, {}),
    ("nightly-evals", "demo-ci", 3, 5, 16, 4, FROM_CI),
    ("notebook", "demo-student", 1, 0, 4, 1, {}),
]
WAITING: list[Lease] = [
    ("release-gate", "demo-release", 0.4, 9, 32, 8, {}),
    ("driver-soak", "demo-ci", 2, 9, 16, 4, {}),
    ("vision-finetune", "demo-research", 20, 5, 16, 4, {}),
    ("kernel-bench", "demo-ci", 6, 5, 8, 2, {}),
    ("thesis-ablation", "demo-student", 4 * 24 + 23, 0, 8, 2, {}),
    ("tokenizer-tests", "demo-ci", 0.1, 3, 4, 1, {}),
    *((f"sweep-{n:02}", "demo-student", 22 - 1.7 * n, 0, 4, 1, {}) for n in range(1, 13)),
    ("one-big-box", "demo-research", 52, 9, 64, 16, {}),
    ("paused-eval", "demo-release", 31, 5, 8, 2, {"held": True}),
]

# Name, priority, the share of the machine's CPUs, script, and anything else.
SCRIPTS: list[tuple[str, int, float, str, dict[str, Any]]] = [
    ("hello", 10, 0, 'echo "Hello from job $SHUNTER_JOB_ID on $SHUNTER_NODE"\nuname -sr\n', {}),
    ("typo", 10, 0, "echo 'Loading the data'\ncat /no/such/file.csv\n", {}),
    ("flaky", 10, 0, 'echo "Try $SHUNTER_TRY"\n[ "$SHUNTER_TRY" = 2 ]\n', {"retries": 1}),
    ("too-slow", 10, 0, "echo 'This will outlast its limit'\nsleep 60\n", {"time_limit_s": 2}),
    (
        "two-steps",
        10,
        0,
        "echo 'Each step gets a line of its own in the profile.'\n"
        "shunter step -- sh -c 'head -c 120M /dev/zero | tail -c 120M | (sleep 2; wc -c)'\n"
        "shunter step -n 2 -- sh -c 'head -c 100M /dev/zero | sha256sum; sleep 1'\n",
        {"memory_mb": 1024, "time_limit_s": 7200},
    ),
    (
        "long-count",
        9,
        1,
        "echo 'I hold every CPU. Cancel me, and the others start.'\n"
        "echo 'Or, after a minute, submit a job at priority 10: it preempts me.'\n"
        'for step in $(seq 900); do echo "step $step of 900"; sleep 1; done\n',
        {"preemptible": True, "time_limit_s": 1200},
    ),
    ("checksum", 5, 1, "head -c 200M /dev/zero | sha256sum\nsleep 10\n", {"time_limit_s": 300}),
    ("disk-report", 1, 0, "df -h .\nsleep 5\n", {"time_limit_s": 300}),
    ("tidy-up", 0, 0, "echo 'Last in line'\n", {"time_limit_s": 300}),
]
SLURM_SCRIPT = """#!/bin/bash
#SBATCH --job-name=demo-slurm-script
#SBATCH --array=0-1 --ntasks=2 --overcommit
#SBATCH --time=5 --output=demo-%a.out
samples=(ash birch)
echo "This is ${samples[SLURM_ARRAY_TASK_ID]}, on $(scontrol show hostnames)"
srun --label sh -c 'echo "task $SLURM_PROCID of $SLURM_NTASKS"'
"""


def user_called(name: str) -> User:
    return User.objects.filter(username=name).first() or User.objects.create_user(name)


def exists() -> bool:
    return Pool.objects.filter(is_demo=True).exists()


def require_own_database() -> None:
    if Pool.objects.exists() and not exists():
        raise Conflict(
            "This database holds real data, so the demo stays out of it. "
            "Point SHUNTER_HOME at an empty folder, and leave DATABASE_URL unset."
        )


def create_testbed(admin: User, name: str, description: str, **settings: Any) -> Pool:
    """Create a demo pool of made-up machines, whose leases need no holder to renew them."""
    demo: dict[str, Any] = {
        "executor": "lease",
        "lease_ttl_s": None,
        "max_priority": 10,
        "is_demo": True,
    }
    description = f"Made-up machines and users. {description}"
    return pools.create(by=admin, name=name, description=description, **demo | settings)


@transaction.atomic
def seed_leases(admin: User) -> None:
    pool = create_testbed(admin, LEASE_POOL, "Its leases never expire.")
    rigs = nodes.add(by=admin, pool=pool, name="rig[1-5]", cpus=64, memory_mb=512 * 1024, gpus=8)
    for number, rig in enumerate(rigs, start=1):
        attributes = {"address": f"192.0.2.{number}", "console": f"{rig}-bmc.example.com"}
        nodes.set_attributes(rig, by=admin, attributes=attributes)
    nodes.drain(rigs[-1], by=admin, reason="GPU 3 has fallen off the bus. A new riser is on order.")
    for leases in (GRANTED, WAITING):
        for name, owner, hours, priority, cpus, gpus, rest in sorted(leases, key=lambda x: -x[2]):
            size = {"cpus": cpus, "gpus": gpus, "memory_mb": cpus * 4096, **rest}
            submissions.submit(
                [JobSpec(pool=pool, name=name, priority=priority, **size)],
                by=user_called(owner),
                at=timezone.now() - timedelta(hours=hours),
            )
        cycles.run(pool.pk)


def seed_jobs(admin: User, pool: Pool, cpus: int) -> None:
    """Submit real jobs for this machine, unless the last ones are still going."""
    if Job.objects.active().filter(pool=pool).exists():
        return
    pool = pools.change(pool, by=admin, preemption=True, preempt_min_runtime_s=60)
    specs = [
        JobSpec(
            pool=pool,
            name=f"demo-{name}",
            priority=priority,
            cpus=max(int(cpus * share), 1),
            command=script,
            **rest,
        )
        for name, priority, share, script, rest in SCRIPTS
    ]
    as_written = {"command": SLURM_SCRIPT, "sbatch": {}, "workdir": str(settings.SHUNTER_HOME)}
    slurms = sbatch_jobs.read({"pool": pool, "priority": 10, **as_written}).spec
    submissions.submit([*specs, slurms], by=admin)
