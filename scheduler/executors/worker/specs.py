"""What a node is told in order to run an attempt."""

import math
from collections.abc import Mapping, Sequence
from functools import cache

from django.conf import settings

from datasets.files import is_private
from scheduler.executors.environment import DEFAULTS, variables
from scheduler.executors.worker import sbatch
from scheduler.models import Attempt, Job, Node
from scheduler.queries import access, unix_accounts
from scheduler.sbatch.directives import launchers
from scheduler.services import attempts, job_tokens, output
from shunter.common.node_protocol import Allocation, Spec, UploadedFolder, WarningSignal
from topology.fabric.hostlist import fold

MAX_BYTES_PER_REPLY = 8 << 20
DEFAULT_WARNING_S = 60
PORTS = range(20_000, 30_000)


def specs_for(some: Sequence[Attempt], node: Node) -> dict[Attempt, Spec]:
    """Return specs for as many of the attempts as one reply should carry. The rest go next time."""
    specs, size, submitter = {}, 0, cache(unix_accounts.submitter)
    for attempt in some:
        specs[attempt] = _spec(attempt, node, submitter(attempt.job.owner_id))
        if (size := size + len(repr(specs[attempt]))) > MAX_BYTES_PER_REPLY:
            break
    return specs


def _rendezvous(attempt: Attempt, leader: str) -> dict[str, str]:
    """Return the variables for torchrun, which reads each option from `PET_` and its name."""
    job = attempt.job
    # A later try gets another port, since a superseded one may still hold the last.
    port = PORTS[(job.pk + 1009 * attempt.try_number) % len(PORTS)]
    plain = {
        "MASTER_ADDR": leader,
        "MASTER_PORT": str(port),
        "NNODES": str(job.nodes),
        "NODE_RANK": str(attempt.rank),
        "NPROC_PER_NODE": str(job.gpus or 1),
    }
    return plain | {f"PET_{name}": job.env.get(name, value) for name, value in plain.items()}


def _spec(attempt: Attempt, node: Node, submitter: unix_accounts.Submitter) -> Spec:
    job = attempt.job
    only_holds = job.runs_once and attempt.rank > 0
    hosts = [(node.name, node.address)]
    if job.nodes > 1:
        hosts = list(job.attempts.current().values_list("node_name", "node__address"))
    names = [name for name, _ in hosts]
    privileged = unix_accounts.may_be_the_worker(node.pool, node.is_root)
    ours = variables(job, node.pool) | {
        "SHUNTER_NODE": node.name,
        "SHUNTER_NODE_RANK": str(attempt.rank),
        "SHUNTER_NODELIST": fold(names),
        "SHUNTER_TRY": str(attempt.try_number),
    }
    if job.runs_once and job.nodes > 1:
        ours["SHUNTER_LAUNCH"] = job.launch
    refusal = "" if submitter.is_active else access.DEACTIVATED
    if job.dataset and "SHUNTER_DATASET" not in ours:
        refusal = f"its dataset {job.dataset} was withdrawn"
    if node.outdated and job.runs_once and (only_holds or "srun" in launchers(job.command)):
        refusal = f"the worker of {node.name} is too old to run steps, and must be upgraded"
    if node.outdated and job.upload:
        refusal = f"the worker of {node.name} is too old to unpack a folder, and must be upgraded"
    if job.is_sbatch_job:
        ours |= sbatch.variables(attempt, node.pool, names)
    leader = (hosts[0][1] or names[0]) if job.nodes > 1 else "127.0.0.1"
    defaults = DEFAULTS | _rendezvous(attempt, leader)
    if node.pool.confinement:
        defaults["OMP_NUM_THREADS"] = str(_threads(job, ours))
    spec = Spec(
        job=job.pk,
        script="" if only_holds else job.command,
        workdir=job.workdir,
        env=defaults | job.env | ours,
        gpus=attempt.gpus,
        time_limit_s=job.time_limit_s,
        grace_s=attempts.grace_s(node.pool, job.grace_s),
        account=submitter.account,
        may_use_own_account=submitter.standing in privileged,
        output_limit=output.limit_for(attempt),
        memory_mb=job.memory_mb,
        profile_interval_s=job.profile_interval_s,
        sample_backlog=settings.SHUNTER_SAMPLE_BACKLOG_MB << 20,
        refusal=refusal,
        only_holds=only_holds,
    )
    if (dataset := ours.get("SHUNTER_DATASET")) and is_private(dataset):
        spec["private_upload"] = dataset
    if job.upload:
        spec["upload"] = UploadedFolder(name=job.upload, token=job_tokens.token(attempt))
    if job.umask is not None:
        spec["umask"] = job.umask
    if job.rlimits:
        spec["rlimits"] = job.rlimits
    if node.pool.confinement:
        spec["confine_to_cpus"] = job.cpus
    if job.nodes > 1 or job.is_sbatch_job:
        spec["allocation"] = _allocation(attempt, names, spec["grace_s"])
    if job.sbatch:
        sbatch.add_options(spec, job.sbatch, attempt.rank)
    if job.warning_signal:
        before_s = job.warning_before_s or DEFAULT_WARNING_S
        spec["warning_signal"] = WarningSignal(
            number=job.warning_signal, before_s=before_s, to="handlers"
        )
    return spec


def _threads(job: Job, ours: Mapping[str, str]) -> int:
    """Share the job's CPUs on a node among the tasks that it has there."""
    if per_task := ours.get("SLURM_CPUS_PER_TASK"):
        return int(per_task)
    return max(job.cpus // math.ceil(int(ours.get("SLURM_NTASKS", 1)) / job.nodes), 1)


def _allocation(attempt: Attempt, nodes: list[str], grace_s: int) -> Allocation:
    job = attempt.job
    return Allocation(
        job=job.pk,
        nodes=nodes,
        rank=attempt.rank,
        cpus=job.cpus,
        gpus=job.gpus,
        runs_once=job.runs_once,
        grace_s=grace_s,
        secret=job_tokens.step_secret(attempt),
        token=job_tokens.token(attempt) if job.is_sbatch_job else "",
    )
