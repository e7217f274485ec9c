"""The options of srun, and the step that they ask for."""

import math
import os
import re
from collections.abc import Container, Iterator, Mapping

from scheduler.sbatch import values
from scheduler.sbatch.options import BadValue, Options
from scheduler.sbatch.values import get
from shunter.common import amounts
from shunter.common.command_lines import Syntax
from shunter.common.node_protocol import Allocation
from shunter.steps.layout import StepSize

OF_BOTH = Syntax(
    "nodes/N= ntasks/n= ntasks-per-node= tasks-per-node= ntasks-per-gpu= cpus-per-task/c=",
    "cpus-per-gpu= gpus/G= gpus-per-node= gpus-per-task= gres= nodelist/w= exclude/x=",
    "exclusive? overcommit/O distribution/m= job-name/J= time/t=",
)
"""Outside a job, these say what to allocate too."""
OF_THE_STEP = Syntax(
    "chdir/D= export= input/i= output/o= error/e= open-mode= label/l unbuffered/u pty",
    "kill-on-bad-exit/K? wait/W= relative/r= overlap exact whole mpi= immediate/I? jobid=",
    "quiet/Q verbose/v preserve-env/E disable-status/X quit-on-interrupt propagate?",
    "cpu-bind= cpu_bind= gpu-bind= mem-bind= accel-bind= slurmd-debug= external-launcher",
)
OF_THE_JOB = Syntax(
    "partition/p= account/A= qos/q= reservation= constraint/C= begin/b= dependency/d= comment=",
    "mem= mem-per-cpu= mem-per-gpu= mincpus= licenses/L= wckey= mail-type= mail-user= nice?",
    "signal= tmp= time-min= oversubscribe/s no-kill/k? switches= hint= threads-per-core=",
    "ntasks-per-core= ntasks-per-socket= cores-per-socket= sockets-per-node= gres-flags=",
    "cpu-freq= gpu-freq= network= profile= acctg-freq=",
)
SYNTAX = Syntax.union(OF_BOTH, OF_THE_STEP, OF_THE_JOB)
OLDER_NAMES = {"tasks-per-node": "ntasks-per-node", "cpu_bind": "cpu-bind"}

VARIABLES = {
    "SLURM_NNODES": "nodes",
    "SLURM_JOB_NUM_NODES": "nodes",
    "SLURM_NPROCS": "ntasks",
    "SLURM_NTASKS": "ntasks",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_NTASKS_PER_GPU": "ntasks-per-gpu",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPU_BIND": "gpu-bind",
    "SLURM_DISTRIBUTION": "distribution",
    "SLURM_EXPORT_ENV": "export",
    "SRUN_EXPORT_ENV": "export",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_LABELIO": "label",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_OPEN_MODE": "open-mode",
    "SLURM_OVERCOMMIT": "overcommit",
    "SLURM_OVERLAP": "overlap",
    "SLURM_UNBUFFEREDIO": "unbuffered",
}
"""Where two give one option, the later wins."""
NO_PMI = "Shunter offers no PMI. Start an MPI program with mpirun, which finds the job's nodes."
NOT_BOUND = "tasks are not bound to CPUs or memory"
WITHOUT_EFFECT = {
    **dict.fromkeys(["mem", "mem-per-cpu", "mem-per-gpu"], "a step shares its job's memory limit"),
    **dict.fromkeys(["cpu-bind", "mem-bind", "accel-bind", "hint", "threads-per-core"], NOT_BOUND),
    **dict.fromkeys(["ntasks-per-core", "ntasks-per-socket"], NOT_BOUND),
    **dict.fromkeys(["cpu-freq", "gpu-freq", "network", "signal"], "a step has nothing like it"),
    "constraint": "choose a step's nodes with --nodelist",
    "gpu-bind": "only --gpus-per-task binds GPUs",
    "propagate": "all limits carry over",
}
ASKS_NOTHING = re.compile("((none|no|q|quiet|v|verbose|all|0[kmgt]?),?)*", re.IGNORECASE)


def read(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    typed, command = SYNTAX.split(arguments)
    return {OLDER_NAMES.get(option, option): value for option, value in typed.items()}, command


def inherited() -> dict[str, str]:
    return {option: os.environ[name] for name, option in VARIABLES.items() if os.environ.get(name)}


def check_mpi(options: Options) -> None:
    if options.get("mpi", "none") != "none":
        raise BadValue("mpi", f"{options['mpi']} is not available. {NO_PMI}")


def warnings(options: Options) -> Iterator[str]:
    for option, why in WITHOUT_EFFECT.items():
        if not ASKS_NOTHING.fullmatch(options.get(option, "")):
            yield f"Ignored --{option}: {why}."


def step_size(
    typed: Options, options: Options, allocation: Allocation
) -> tuple[StepSize, list[str]]:
    """Return the size, and warnings. `options` has the job's variables under those `typed`."""
    hosts, notes = allocation["nodes"], []
    included = get(options, "nodelist", values.hosts) or []
    excluded = get(options, "exclude", values.hosts) or []
    excluded += hosts[: get(options, "relative", amounts.whole_number) or 0]
    usable = len(set(hosts) - set(excluded))
    per_node, tasks = (get(options, o, values.count) for o in ("ntasks-per-node", "ntasks"))
    fewest, most = get(options, "nodes", values.node_range) or (1, usable)
    nodes = max(min(most, usable), fewest or 1) if "nodes" in typed else min(most, usable)
    nodes = max(nodes, len(included))
    if tasks and per_node and "ntasks-per-node" in typed and "nodes" not in typed:
        nodes = max(min(nodes, math.ceil(tasks / per_node)), len(included))
    tasks = tasks or nodes * (per_node or 1)
    if tasks < nodes:
        notes.append(f"can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}")
        nodes, included = tasks, included[:tasks]
    if per_node and tasks > per_node * nodes:
        notes.append(
            f"can't honor --ntasks-per-node set to {per_node} which doesn't match the requested "
            f"tasks {tasks} with the number of requested nodes {nodes}. Ignoring --ntasks-per-node."
        )
        per_node = None

    gpus, per_task = _gpus(typed, options, nodes)
    cpus = get(options, "cpus-per-task", values.count) or 1
    size = StepSize(
        nodes=nodes,
        tasks=tasks,
        tasks_per_node=per_node,
        cpus_per_task=0 if "overcommit" in options else cpus,
        gpus_per_task=per_task,
        tasks_per_gpu=get(options, "ntasks-per-gpu", values.count) or 0,
        gpus=gpus,
        included=included,
        excluded=excluded,
        is_cyclic=bool(get(options, "distribution", _is_cyclic)),
    )
    return size, notes


def input_ranks(options: Options, tasks: int) -> Container[int]:
    wanted = options.get("input", "0" if "pty" in options else "all")
    return [int(wanted)] if wanted.isdecimal() else range(tasks * (wanted != "none"))


def _gpus(typed: Mapping[str, str], options: Options, nodes: int) -> tuple[int | None, int]:
    """Return the GPUs for the whole step, if it names a number, and those for each task."""
    gres = get(typed, "gres", values.gres)
    if per_node := get(typed, "gpus-per-node", values.gpus) or (gres and gres.gpus):
        whole: int | None = per_node.number * nodes
    elif in_all := get(typed, "gpus", values.gpus):
        whole = in_all.number
    else:
        whole = 0 if typed.get("gres") == "none" else None
    per_task = get(options if whole is None else typed, "gpus-per-task", values.gpus)
    return whole, per_task.number if per_task else 0


def _is_cyclic(value: str) -> bool:
    """Parse the part of `--distribution` that is about nodes."""
    if (kind := re.split("[:,]", value.lower())[0]) not in ("", "*", "block", "cyclic"):
        raise ValueError(f"Shunter deals tasks out as block or cyclic, and not as {kind}.")
    return kind == "cyclic"
