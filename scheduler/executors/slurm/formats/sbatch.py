"""A job as `sbatch` takes it, and what sbatch's answer means."""

import math
import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from scheduler.engine import Request

_MARKER = re.compile("shunter:([0-9a-f]{32})")
_NEVER_SENT = ("(connect failure)", "Could not establish a configuration source")
_BROKEN_OFF = re.compile(
    "timed out|zero bytes|connection|communication|unexpected (missing|message)|unable to contact",
    re.IGNORECASE,
)


class Failure(Enum):
    """What a failed sbatch means for whether Slurm has the job."""

    NEVER_SENT = auto()
    UNSURE = auto()
    REFUSED = auto()


def marker(key: str) -> str:
    """Return the comment by which the job is found if sbatch's answer is lost."""
    return f"shunter:{key}"


def key_in(comment: str) -> str | None:
    return found[1] if (found := _MARKER.search(comment)) else None


def size_options(request: Request, tasks: int, gpu_type: str = "") -> dict[str, object]:
    """Return the options for exactly this size, with about so many tasks on each node."""
    tasks = min(tasks, request.cpus) or 1
    return {
        "nodes": request.nodes,
        "ntasks-per-node": tasks,
        "cpus-per-task": request.cpus // tasks,
        "mem": request.memory_mb and f"{request.memory_mb}M",
        "gres": request.gpus and ":".join(filter(None, ["gpu", gpu_type, str(request.gpus)])),
    }


def minutes(limit_s: int | None) -> int | None:
    return limit_s and math.ceil(limit_s / 60)


def arguments(options: Mapping[str, object]) -> list[str]:
    """Return the command line. Each value is joined to its option, so none is taken for one."""
    return [f"--{k}" if v is True else f"--{k}={v}" for k, v in options.items() if v]


def variables(options: Mapping[str, object]) -> dict[str, str]:
    """Return the variables for srun that sbatch leaves out when it is given an export file."""
    given = (name for name in ("job-name", "profile", "acctg-freq", "hint") if options.get(name))
    return {f"SLURM_{name.upper().replace('-', '_')}": str(options[name]) for name in given}


def limit_variables(limits: Mapping[str, int]) -> dict[str, str]:
    """Return the variables that carry resource limits, which sbatch also leaves out then.

    The node applies only those that the cluster propagates. They are unsigned, so -1 is the most.
    """
    return {f"SLURM_RLIMIT_{name.upper()}": str(value % 2**64) for name, value in limits.items()}


def script(header: Iterable[str], body: Iterable[str]) -> str:
    """Return the script with a shebang, and with no directive that sbatch would act on."""
    lines = [re.sub(r"^\s*#(SBATCH|SLURM)", r"##\1", line) for line in header]
    # A node finds the shebang after blank lines too, and sbatch does not.
    lines = "\n".join(lines).lstrip().split("\n") if any(map(str.strip, lines)) else []
    shebang = [] if lines and lines[0].startswith("#!") else ["#!/bin/bash"]
    return "\n".join([*shebang, *lines, *body])


def failure(words: str) -> Failure:
    if any(sign in words for sign in _NEVER_SENT):
        return Failure.NEVER_SENT
    return Failure.UNSURE if _BROKEN_OFF.search(words) else Failure.REFUSED
