"""`shunter shims`."""

import shlex
from pathlib import Path

from shunter.cli import terminal
from shunter.common.slurm_commands import SLURM_COMMANDS
from shunter.errors import ShunterError
from shunter.node import commands


def install(folder: Path) -> None:
    folder = folder.absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = [folder / name for name in SLURM_COMMANDS if (folder / name).exists()]
        if others := [each.name for each in present if not commands.is_ours(each)]:
            raise ShunterError(f"{folder} has another {others[0]}, which stays. Name a new folder.")
        commands.write(folder, SLURM_COMMANDS)
    except OSError as error:
        raise ShunterError(f"Cannot write to {folder}: {error.strerror}.") from None
    terminal.note(f"Wrote {', '.join(SLURM_COMMANDS)}. To use them:")
    terminal.show(f'export PATH={shlex.quote(str(folder))}:"$PATH"')
