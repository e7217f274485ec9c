"""What a node is told of a job that runs as it would under Slurm."""

from collections.abc import Sequence

from django.conf import settings

from scheduler.executors.environment import array_variables
from scheduler.models import Attempt, Job, Pool
from scheduler.sbatch import request, values
from scheduler.sbatch.options import Options
from scheduler.sbatch.sizes import Sizes
from shunter.common import task_counts
from shunter.common.node_protocol import Files, Spec, WarningSignal
from topology.fabric.hostlist import fold

ECHOED = {
    "account": "SLURM_JOB_ACCOUNT",
    "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "distribution": "SLURM_DISTRIBUTION",
    "gpus": "SLURM_GPUS",
    "gpus-per-node": "SLURM_GPUS_PER_NODE",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
    "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "qos": "SLURM_JOB_QOS",
}
"""The options that a job finds in a variable, as they were typed."""


def variables(attempt: Attempt, pool: Pool, nodes: Sequence[str]) -> dict[str, str]:
    """Return the variables that sbatch sets, but for those that only the node knows."""
    job, options = attempt.job, attempt.job.sbatch or {}
    found: dict[str, object] = {
        **dict.fromkeys(["SLURM_JOB_ID", "SLURM_JOBID"], job.pk),
        **dict.fromkeys(["SLURM_JOB_NODELIST", "SLURM_NODELIST"], fold(nodes)),
        **dict.fromkeys(["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], job.nodes),
        **dict.fromkeys(["SLURM_NODEID", "SLURM_PROCID", "SLURM_GTIDS"], attempt.rank),
        **dict.fromkeys(["SLURM_LOCALID", "SLURM_PRIO_PROCESS"], 0),
        **dict.fromkeys(["SLURMD_NODENAME", "HOSTNAME"], attempt.node_name),
        "ENVIRONMENT": "BATCH",
        "SLURM_CLUSTER_NAME": settings.SHUNTER_CLUSTER,
        "SLURM_JOB_NAME": job.name or "sbatch",
        "SLURM_JOB_PARTITION": pool.name,
        "SLURM_CPUS_ON_NODE": job.cpus,
        "SLURM_JOB_CPUS_PER_NODE": task_counts.written([job.cpus] * job.nodes),
        "TMPDIR": job.env.get("TMPDIR", "/tmp"),
        **{name: options[option] for option, name in ECHOED.items() if option in options},
        **array_variables(job),
        **_sizes(job, Sizes(options)),
    }
    if job.gpus:
        gpus = ",".join(map(str, attempt.gpus))
        found |= {"SLURM_GPUS_ON_NODE": job.gpus, "SLURM_JOB_GPUS": gpus}
    if attempt.try_number > 1:
        found["SLURM_RESTART_COUNT"] = attempt.try_number - 1
    if "open-mode" in options:
        found["SLURM_OPEN_MODE"] = options["open-mode"][0].lower()
    if "overcommit" in options:
        found["SLURM_OVERCOMMIT"] = 1
    return {name: str(value) for name, value in found.items()}


def add_options(spec: Spec, options: Options, rank: int) -> None:
    """Add the files and the signal that the options ask for."""
    if rank == 0 and options.keys() & {"output", "error", "input"}:
        spec["files"] = Files(
            output=options.get("output", ""),
            error=options.get("error", ""),
            input=options.get("input", ""),
            append=bool(values.get(options, "open-mode", values.appends)),
            is_optional=options.get("output") in request.DEFAULT_OUTPUTS,
        )
    if wanted := values.get(options, "signal", values.warning_signal):
        spec["warning_signal"] = WarningSignal(
            number=wanted.number,
            before_s=wanted.before_s,
            to="script" if wanted.to_script else "steps",
        )


def _sizes(job: Job, sizes: Sizes) -> dict[str, object]:
    """Return the variables for tasks and memory. They follow the job's size if that has changed."""
    tasks, found = sizes.task_count(job.nodes, job.gpus), dict[str, object]()
    slots = [max(job.cpus // (sizes.cpus_per_task or 1), 1)] * job.nodes
    counts = task_counts.evenly(max(tasks, job.nodes), job.nodes) if tasks else slots
    found["SLURM_TASKS_PER_NODE"] = task_counts.written(counts)
    if tasks:
        found |= dict.fromkeys(["SLURM_NTASKS", "SLURM_NPROCS"], tasks)
    if sizes.shape(job.nodes).cpus != job.cpus and not job.exclusive:
        found["SLURM_CPUS_PER_TASK"] = max(job.cpus // (max(counts) if tasks else 1), 1)
    elif sizes.cpus_per_task:
        found["SLURM_CPUS_PER_TASK"] = sizes.cpus_per_task
    if job.memory_mb == sizes.memory_per_cpu * job.cpus:
        found["SLURM_MEM_PER_CPU"] = sizes.memory_per_cpu
    elif job.memory_mb == sizes.memory_per_gpu * job.gpus:
        found["SLURM_MEM_PER_GPU"] = sizes.memory_per_gpu
    elif job.memory_mb and not sizes.wants_all_memory:
        found["SLURM_MEM_PER_NODE"] = job.memory_mb
    return found
