"""Works out a job's folder, environment and limits from the caller's."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from shunter.cli.terminal import warn
from shunter.client.shapes import JobFields
from shunter.common import process_limits
from shunter.common.process_limits import MAX_VARIABLE_BYTES
from shunter.errors import BadInput

SECRETS = r"SHUNTER_\w*(TOKEN|KEY|SECRET)|(DATABASE|EMAIL|REDIS)_URL|INFLUXDB_(URL|TOKEN)"
SHELL_VARIABLES = r"_|PWD|OLDPWD|SHLVL|HOSTNAME|CUDA_VISIBLE_DEVICES"
# Variables to leave out, keyed by the one which shows that the caller is itself inside a job.
ENCLOSING_JOB_VARIABLES = {
    "SLURM_JOB_ID": r"SLURM_(?!CONF)\w*",
    "SHUNTER_JOB_ID": (
        r"SHUNTER_(?!URL|HOME|DEFAULT_POOL)\w*"
        r"|(PET_)?(MASTER_ADDR|MASTER_PORT|NNODES|NODE_RANK|NPROC_PER_NODE)"
    ),
}
NOT_SHARED = (
    "It runs on the nodes with none of this machine's files or variables. "
    "`shunter submit --upload` sends this folder."
)
NO_VARIABLES = "It gets none of this shell's variables, except those that --env names."
CAPPED_ON_LOGIN_NODES = ("as", "cpu", "data", "memlock", "nproc", "rss")


def folder(wanted: str = "") -> str:
    """Return the job's working folder, as an absolute path."""
    if (path := Path(wanted).expanduser()).is_absolute():
        return str(path)
    try:
        here = Path.cwd()
    except OSError:
        raise BadInput("The current folder is gone. Change to another, or give --chdir.") from None
    # Prefer the shell's path, since what a link points to may be mounted elsewhere on a node.
    with suppress(KeyError, OSError):
        if (named := Path(os.environ["PWD"])).is_absolute() and named.samefile(here):
            here = named
    return str(here / path)


def environment(exports: Sequence[str], *, token: str) -> dict[str, str]:
    """Build the job's environment.

    `exports` is as in sbatch: `ALL` or `NONE`, names to pass on, and `NAME=VALUE`.
    """
    found = _inherited(token) if "ALL" in map(str.upper, exports) else {}
    for name, is_set, value in (each.partition("=") for each in exports):
        if is_set or name in os.environ:
            found[name] = value if is_set else os.environ[name]
        elif name.upper() not in ("ALL", "NONE", "NIL"):
            warn(f"{name} is not set, so the job will not have it.")
    return found


def without_this_machine(job: JobFields, workdir: str = "") -> JobFields:
    """Leave out the folder and limits, for a caller whose machine the nodes know nothing of."""
    if workdir and not workdir.startswith("/"):
        raise BadInput(f"The nodes do not share this folder, so {workdir} must be a full path.")
    ours = ("workdir", "umask", "rlimits")
    kept = cast(JobFields, {name: value for name, value in job.items() if name not in ours})
    env = {
        n: value
        for n, value in job["env"].items()
        if n not in ("SLURM_SUBMIT_DIR", "SHUNTER_SCRIPT")
    }
    return kept | JobFields(env=env, workdir=workdir)


def named_only(exports: Sequence[str]) -> list[str]:
    return [each for each in exports if each.upper() != "ALL"]


def limits(*, as_slurm_does: bool = False) -> dict[str, int]:
    """Return the resource limits that carry over to a job.

    A cap that this machine imposes is not the submitter's wish. Slurm passes those on too, but
    that on locked memory breaks MPI and NCCL, so sites turn it off.
    """
    doubtful = ("memlock",) if as_slurm_does else CAPPED_ON_LOGIN_NODES
    imposed = set(filter(process_limits.is_imposed, doubtful))
    return {name: to for name, to in process_limits.soft_limits().items() if name not in imposed}


def limits_named(text: str) -> dict[str, int]:
    """Return the limits that `--propagate` names."""
    names, limits = set((text or "all").lower().split(",")), process_limits.soft_limits()
    if unknown := names - {"all", "none", *limits}:
        raise ValueError(f"There is no limit called {min(unknown).upper()}.")
    return {name: to for name, to in limits.items() if names & {name, "all"}}


def _inherited(token: str) -> dict[str, str]:
    stale = [pattern for sign, pattern in ENCLOSING_JOB_VARIABLES.items() if sign in os.environ]
    found, omitted = {}, re.compile("|".join([SECRETS, SHELL_VARIABLES, *stale]))
    for name, value in os.environ.items():
        if omitted.fullmatch(name):
            continue
        if why := _reason_to_omit(name, value, token):
            warn(f"The job will not have {name}, which {why}.")
        else:
            found[name] = value
    return _without_job_folder(found)


def _without_job_folder(variables: dict[str, str]) -> dict[str, str]:
    """Leave out what points into the folder of an enclosing job, which goes when that ends."""
    if not (socket := os.environ.get("SHUNTER_STEP_SOCKET")):
        return variables
    folder = Path(socket).parent
    if "PATH" in variables:
        kept = (each for each in variables["PATH"].split(":") if Path(each).parent != folder)
        variables["PATH"] = ":".join(kept)
    return {name: value for name, value in variables.items() if not value.startswith(f"{folder}/")}


def _reason_to_omit(name: str, value: str, token: str) -> str:
    try:
        size = len(f"{name}={value}".encode())
    except UnicodeEncodeError:
        return "is not UTF-8 text"
    if token in value:
        return "holds your token"
    if size > MAX_VARIABLE_BYTES or not re.fullmatch(r"\S+", name):
        return "a job's environment cannot hold"
    return ""
