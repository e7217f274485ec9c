"""The environment of a step's tasks."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shunter.common import task_counts
from shunter.common.node_protocol import Allocation
from shunter.steps.layout import Part
from topology.fabric.hostlist import fold

OF_THE_NODE = (
    *("SHUNTER_ATTEMPT", "SHUNTER_NODE", "SHUNTER_NODE_RANK", "SHUNTER_STEP_SOCKET"),
    *("SHUNTER_DEADLINE", "SHUNTER_DEADLINE_FILE", "SLURMD_NODENAME"),
)


def from_node(allocation: Allocation, environment: Mapping[str, str]) -> list[str]:
    """Name the variables that differ by node. One that the script has set itself stays so."""
    is_unchanged = environment.get("NODE_RANK") == str(allocation["rank"])
    return [*OF_THE_NODE, *["NODE_RANK"] * is_unchanged]


def of_step(allocation: Allocation, parts: Sequence[Part], number: int) -> dict[str, object]:
    tasks, per_node = sum(len(p.ranks) for p in parts), [len(part.ranks) for part in parts]
    found: dict[str, object] = {"SHUNTER_STEP_ID": number, "SHUNTER_STEP_TASKS": tasks}
    if not allocation["token"]:
        return found
    return found | {
        **dict.fromkeys(["SLURM_STEP_ID", "SLURM_STEPID"], number),
        **dict.fromkeys(["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"], tasks),
        **dict.fromkeys(["SLURM_STEP_NUM_NODES", "SLURM_NNODES"], len(parts)),
        **dict.fromkeys(
            ["SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"], task_counts.written(per_node)
        ),
        **dict.fromkeys(
            ["SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"], _own_address(allocation)
        ),
        "SLURM_STEP_NODELIST": fold(part.node for part in parts),
    }


def of_task(allocation: Allocation, part: Part, node: int, local: int) -> dict[str, object]:
    """`node` is the part's position in the step, and `local` the task's in the part."""
    rank = part.ranks[local]
    found: dict[str, object] = {
        "SHUNTER_TASK_ID": rank,
        "SHUNTER_LOCAL_TASK_ID": local,
        "SHUNTER_TASKS": len(part.ranks),
    }
    if not allocation["token"]:
        return found
    return found | {
        "SLURM_PROCID": rank,
        "SLURM_LOCALID": local,
        "SLURM_NODEID": node,
        "SLURM_GTIDS": ",".join(map(str, part.ranks)),
        **({"SLURM_GPUS_ON_NODE": len(part.gpus)} if allocation["gpus"] else {}),
    }


def for_torchrun(
    allocation: Allocation, parts: Sequence[Part], node: int, gpus: int
) -> dict[str, object]:
    """Return torchrun's defaults for the step, in place of those that it has for the whole job."""
    nodes, hosts = allocation["nodes"], [host for host, _ in allocation.get("peers", [])]
    pairs: dict[str, tuple[object, object]] = {
        "PET_NNODES": (len(nodes), len(parts)),
        "PET_NODE_RANK": (allocation["rank"], node),
        "PET_NPROC_PER_NODE": (allocation["gpus"] or 1, gpus or 1),
    }
    if hosts:
        pairs["PET_MASTER_ADDR"] = hosts[0], hosts[nodes.index(parts[0].node)]
    return {name: new for name, (old, new) in pairs.items() if os.environ.get(name) == str(old)}


def _own_address(allocation: Allocation) -> str:
    if "peers" not in allocation:
        return "127.0.0.1"
    host, _ = allocation["peers"][allocation["rank"]]
    with suppress(OSError):
        return socket.gethostbyname(host)
    return host
