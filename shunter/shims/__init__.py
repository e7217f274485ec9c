"""Slurm's commands, as fronts over `shunter.Client`. Each module has one, and calls it `run`.

They keep the options, columns and messages that people and tools rely on. An option that one lacks
is an error that names it.
"""

import gc
import io
import signal
import sys
from importlib import import_module
from pathlib import Path

from shunter import __version__, apps
from shunter.common.command_lines import BadOption
from shunter.common.slurm_commands import SLURM_COMMANDS
from shunter.errors import ShunterError

SLURM_VERSION = "22.05.8"
"""The release that they are tested against."""
BAD_OPTION_STATUS = {"sbatch": 255, "srun": 255}


def main() -> None:
    """Run the command that this program is called as, or else that its first argument names."""
    name, *arguments = [Path(sys.argv[0]).name, *sys.argv[1:]]
    if name not in SLURM_COMMANDS:
        name, *arguments = arguments or [""]
    if name not in SLURM_COMMANDS:
        sys.exit(
            f"Name one of {', '.join(SLURM_COMMANDS)}, or write them with `shunter shims DIR`."
        )
    gc.disable()  # During the imports, which are most of a command's time.
    apps.add_to_path()
    command = import_module(f"{__name__}.{name}")
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(_run(name, command, arguments))


def _run(name: str, command: object, arguments: list[str]) -> int:
    try:
        if arguments[:1] in (["-V"], ["--version"]):
            print(version_line())
        elif arguments[:1] in (["--help"], ["--usage"]):
            print(f"{name} for Shunter {__version__}. {command.__doc__}")
            print("\n".join(vars(command)["SYNTAX"].described()))
        else:
            return int(vars(command)["run"](arguments))
        return 0
    except BadOption as error:
        print(f'{name}: {error}\nTry "{name} --help" for more information', file=sys.stderr)
        return BAD_OPTION_STATUS.get(name, 1)
    except ShunterError as error:
        complain(name, str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        sys.stdout = None  # Or Python would complain as it exits.
        return 128 + signal.SIGPIPE


def version_line() -> str:
    return f"slurm-shunter {SLURM_VERSION}"


def say(name: str, text: str) -> None:
    printable = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    sys.stderr.write(f"{name}: {printable}\n")
    sys.stderr.flush()


def complain(name: str, text: str) -> None:
    for line in text.split("\n"):
        say(name, f"error: {line}")
