"""The patterns in the names of Slurm's input and output files, such as `%x-%4j.out`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

PATTERN = re.compile("%([0-9]*)(.)")
MAX_WIDTH = 10
NO_ARRAY_INDEX = 4_294_967_294
"""What Slurm puts for `%a` in a job that is in no array."""

NUMBERS = {
    "A": "SLURM_ARRAY_JOB_ID",
    "a": "SLURM_ARRAY_TASK_ID",
    "n": "SLURM_NODEID",
    "s": "SLURM_STEP_ID",
    "t": "SLURM_PROCID",
}

Values = Mapping[str, int | str]
"""What each letter stands for. Only a number is padded with zeros."""


def of_script(job: int, name: str, user: str, host: str) -> Values:
    """Return the letters' values for the script of a job that is in no array."""
    numbers = {"j": job, "J": job, "A": job, "a": NO_ARRAY_INDEX, "t": 0, "n": 0}
    return {**numbers, "s": "batch", "x": name, "u": user, "N": host}


def of_variables(variables: Mapping[str, str]) -> Values:
    """Return the letters' values for the script or the task that has these variables."""
    job, host = int(variables["SLURM_JOB_ID"]), os.uname().nodename.partition(".")[0]
    found = dict(of_script(job, variables["SLURM_JOB_NAME"], variables["SLURM_JOB_USER"], host))
    found |= {key: int(variables[name]) for key, name in NUMBERS.items() if name in variables}
    return found | {"J": f"{job}.{found['s']}"} if "SLURM_STEP_ID" in variables else found


def expand(pattern: str, values: Values) -> str:
    """Return the file's name. A backslash anywhere turns all patterns off, as in Slurm."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    return _substitute(pattern, {**values, "%": "%"})


def expand_some(pattern: str, values: Values) -> str:
    """Replace only the given letters, and return a pattern for Slurm to finish."""
    return pattern if "\\" in pattern else _substitute(pattern, values)


def names_each_task(pattern: str) -> bool:
    """Return whether the pattern can give a step's tasks different files."""
    return "\\" not in pattern and any(letter in "tnN" for _, letter in PATTERN.findall(pattern))


def open_output(path: Path, *, append: bool) -> int:
    """Open a file for output, and make its folder. Several writers can share it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC)
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)  # A pipe would wait.
    os.set_blocking(descriptor, True)
    return descriptor


def _substitute(pattern: str, values: Values) -> str:
    def replace(found: re.Match[str]) -> str:
        width, value = min(int(found[1][:3] or 0), MAX_WIDTH), values.get(found[2], found[0])
        return value if isinstance(value, str) else str(value).zfill(width)

    return PATTERN.sub(replace, pattern)
