"""A script's `#SBATCH` lines, read as sbatch reads them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from scheduler.sbatch.options import OLDER_NAMES, SYNTAX, Notice
from shunter.common.command_lines import BadOption

PREFIX = "#SBATCH"
DIRECTIVE = re.compile(rf"{PREFIX}(?![A-Za-z0-9_])")
LOOKS_LIKE_ONE = re.compile(r"\s*#(SBATCH\s*-|PBS\s+-|BSUB\s+-)", re.IGNORECASE)
LAUNCHERS = re.compile(r"\b(srun|mpirun|mpiexec|scontrol)\b")
HETEROGENEOUS = ("hetjob", "packjob", ":")


class BadLine(ValueError):
    def __init__(self, line: int, why: str) -> None:
        super().__init__(why)
        self.line = line


@dataclass
class Directives:
    options: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """The line on which each option stands."""
    unreadable: list[Notice] = field(default_factory=list)
    """What sbatch would refuse the script for."""
    skipped: list[Notice] = field(default_factory=list)
    """The lines that sbatch would pass over without a word."""


def header(script: str) -> list[str]:
    """Return the lines before the first command. As in sbatch, only these hold directives."""
    lines = _lines(script)
    is_command = (bool(line.strip()) and not line.lstrip().startswith("#") for line in lines)
    return lines[: next((n for n, yes in enumerate(is_command) if yes), len(lines))]


def has_any(script: str) -> bool:
    return PREFIX in script and any(map(DIRECTIVE.match, header(script)))


def launchers(script: str) -> set[str]:
    """Return the programs that the script names, outside comments, which reach other nodes."""
    code = (line for line in script.split("\n") if not line.lstrip().startswith("#"))
    return {name for line in code for name in LAUNCHERS.findall(line)}


def read(script: str) -> Directives:
    """Read the script's options. Raises BadLine if it is a heterogeneous job."""
    found, header_length = Directives(), len(header(script))
    for number, line in enumerate(_lines(script), start=1):
        if number <= header_length and DIRECTIVE.match(line):
            for problem in _read_line(found, number, line.removeprefix(PREFIX)):
                found.unreadable.append(Notice(problem, line=number))
        elif LOOKS_LIKE_ONE.match(line):
            why = "follows a command" if number > header_length else "does not begin with `#SBATCH`"
            found.skipped.append(Notice(f"Ignored this line, which {why}.", line=number))
    return found


def _lines(script: str) -> list[str]:
    return script.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")


def _read_line(found: Directives, number: int, text: str) -> Iterator[str]:
    """Add a line's options to `found`, and yield what is wrong with the rest."""
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        yield f"a quote is not closed in {text.strip()!r}"
        return
    while words:
        try:
            for option, value in SYNTAX.read(words):
                if option := OLDER_NAMES.get(option, option):
                    found.options.pop(option, None)
                    found.options[option], found.lines[option] = value, number
                elif value.lower() in HETEROGENEOUS:
                    raise BadLine(
                        number,
                        f"`{value}` makes a heterogeneous job (hetjob), which Shunter cannot run. "
                        "Submit each part as a job of its own.",
                    )
                else:
                    yield f"{value!r} is no option"
        except BadOption as error:
            yield str(error)
