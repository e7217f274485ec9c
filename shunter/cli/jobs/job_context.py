"""Works out a job's folder and environment from the caller's."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shunter.cli.terminal import warn
from shunter.errors import BadInput

SECRETS = r"SHUNTER_\w*(TOKEN|KEY)|DATABASE_URL|REDIS_URL|INFLUXDB_(URL|TOKEN)"
SHELL_VARIABLES = r"_|PWD|OLDPWD|SHLVL|HOSTNAME|CUDA_VISIBLE_DEVICES"
# Variables to leave out, keyed by the one which shows that the caller is itself inside a job.
ENCLOSING_JOB_VARIABLES = {
    "SLURM_JOB_ID": r"SLURM_(?!CONF)\w*",
    "SHUNTER_JOB_ID": (
        r"SHUNTER_(?!URL|HOME|DEFAULT_POOL)\w*"
        r"|(PET_)?(MASTER_ADDR|MASTER_PORT|NNODES|NODE_RANK|NPROC_PER_NODE)"
    ),
}
MAX_VARIABLE_BYTES = 128 * 1024 - 1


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
    return found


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
