"""Writes the small scripts through which `shunter` and Slurm's commands are called."""

import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from shunter.common.slurm_commands import SLURM_COMMANDS
from shunter.common.unix_accounts import bash

MARK = "# Written by Shunter."


def write(folder: Path, names: Iterable[str]) -> None:
    """Put the commands in a folder that can go on a PATH, with none of this Python's others."""
    forbids_scripts = os.statvfs(folder).f_flag & os.ST_NOEXEC
    for name in names:
        is_slurms, command = name in SLURM_COMMANDS, folder / name
        installed = Path(sys.executable).with_name("shunter-slurm" if is_slurms else name)
        command.unlink(missing_ok=True)
        if forbids_scripts and installed.exists():
            command.symlink_to(installed)
        else:
            command.write_text(_script(f"shunter.shims {name}" if is_slurms else name))
            command.chmod(0o755)


def is_ours(command: Path) -> bool:
    if command.is_symlink():
        return command.readlink().name == "shunter-slurm"
    with command.open("rb") as file:
        return MARK.encode() in file.read(4096)


def python(module: str) -> list[str]:
    # -E, since a job's PYTHONHOME and PYTHONPATH are meant for its own Python.
    return [sys.executable, "-EPm", *module.split()]


def _script(module: str) -> str:
    shell = bash() if Path(bash()).is_absolute() else "/bin/sh"  # Dash drops exported functions.
    return f'#!{shell}\n{MARK}\nexec {shlex.join(python(module))} "$@"\n'
