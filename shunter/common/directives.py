"""A script's `#SBATCH` lines. The command line reads them, and the server passes some to Slurm."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

PREFIX = "#SBATCH"
SHORT = {
    "A": "account",
    "a": "array",
    "b": "begin",
    "C": "constraint",
    "c": "cpus-per-task",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "G": "gpus",
    "H": "hold",
    "i": "input",
    "J": "job-name",
    "L": "licenses",
    "M": "clusters",
    "m": "distribution",
    "N": "nodes",
    "n": "ntasks",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
}
OLDER_NAMES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir"}
PASSED_ON = frozenset(
    {"account", "qos", "reservation", "licenses", "wckey", "mail-type", "mail-user", "signal"}
    | {"ntasks-per-node", "nodelist", "exclude", "exclusive", "distribution", "hint"}
)
"""The options that a Slurm pool passes to sbatch. None changes the request that was admitted."""


class Directive(NamedTuple):
    line: int
    option: str
    """Its long name, without dashes. Empty if the text is no option, which is then the value."""
    value: str


def header(script: str) -> list[str]:
    """Return the lines before the first command. As in sbatch, only these hold directives."""
    lines = script.split("\n")
    is_command = (bool(line.strip()) and not line.lstrip().startswith("#") for line in lines)
    return lines[: next((n for n, yes in enumerate(is_command) if yes), len(lines))]


def read(script: str) -> Iterator[Directive]:
    for number, line in enumerate(header(script), start=1):
        if re.match(rf"{PREFIX}(\s|$)", line):
            try:
                words = shlex.split(line.removeprefix(PREFIX), comments=True)
            except ValueError:
                words = [f" {line.removeprefix(PREFIX).strip()}"]
            yield from (Directive(number, *pair) for pair in _options(words))


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            option, is_given, value = word[2:].partition("=")
        elif word.startswith("-") and len(word) > 1:
            option, is_given, value = SHORT.get(word[1], word[1]), word[2:], word[2:]
        else:
            yield "", word.strip()
            continue
        if not is_given and words and not words[0].startswith("-"):
            value = words.pop(0)
        yield OLDER_NAMES.get(option, option), value
