"""Reads the values of sbatch's options. A ValueError says what to write instead."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from scheduler.sbatch.options import BadValue, Options
from shunter.common import amounts
from topology.fabric import hostlist

T = TypeVar("T")

MAX_HOSTS = 65_536
DEFAULT_SIGNAL_S = 60


def get(options: Options, option: str, reader: Callable[[str], T]) -> T | None:
    """Return an option's value as the reader makes it, or None if it is not given."""
    try:
        return reader(options[option]) if option in options else None
    except ValueError as error:
        raise BadValue(option, str(error)) from None


def text(value: str) -> str:
    if not value:
        raise ValueError("It needs a value.")
    return value


def count(value: str) -> int:
    if not (number := amounts.whole_number(value)):
        raise ValueError("It must be 1 or more.")
    return number


def hosts(value: str) -> list[str]:
    return list(dict.fromkeys(hostlist.expand(value, limit=MAX_HOSTS)))


def memory_mb(value: str) -> int:
    """Parse a size, which may be 0."""
    return 0 if re.fullmatch("0+[kmgt]?b?", value.lower()) else amounts.megabytes(value)


def appends(value: str) -> bool:
    """Parse `--open-mode`, of which Slurm reads only the first letter."""
    if value[:1].lower() not in ("a", "t"):
        raise ValueError(f"{value!r} is neither append nor truncate.")
    return value[0].lower() == "a"


class NodeRange(NamedTuple):
    """`2`, `2-4`, or `-4`, which has no minimum."""

    fewest: int | None
    most: int


def node_range(value: str) -> NodeRange:
    fewest, is_range, most = value.partition("-")
    if not is_range:
        return NodeRange(count(value), count(value))
    if fewest and count(fewest) > count(most):
        raise ValueError(f"The range {value} must count upwards.")
    return NodeRange(count(fewest) if fewest else None, count(most))


class Gpus(NamedTuple):
    number: int
    type: str = ""


def gpus(value: str) -> Gpus:
    """Parse `2`, `a100:2` or `a100`."""
    if "," in value:
        raise ValueError("A job's GPUs are all of one type.")
    kind, _, number = value.rpartition(":")
    if not kind and re.match("[A-Za-z]|[0-9]+[A-Za-z]", number):
        kind, number = number, "1"
    return Gpus(amounts.whole_number(number), kind)


class Gres(NamedTuple):
    gpus: Gpus | None
    others: list[str]


def gres(value: str) -> Gres:
    """Parse `gpu:a100:2,tmp:10G`."""
    wanted = [re.sub("^gres[:/]", "", each) for each in text(value).split(",") if each != "none"]
    of_gpus = [each for each in wanted if re.match("gpu(:|$)", each)]
    asked = ",".join(each.removeprefix("gpu").removeprefix(":") or "1" for each in of_gpus)
    return Gres(gpus(asked) if asked else None, [each for each in wanted if each not in of_gpus])


def constraint(value: str) -> list[list[str]]:
    """Parse `a&b`, `a|b` or `a&(b|c)`. A node needs one label of each list."""
    label = r"[^\s|&,*()\[\]]+"
    choice = rf"{label}(\|{label})*"
    term = rf"({label}|\({choice}\))"
    if value and not re.fullmatch(rf"{choice}|{term}([&,]{term})*", value):
        raise ValueError(f"Shunter can keep a&b, a|b and a&(b|c), but not {value}.")
    return [each.strip("()").split("|") for each in re.split("[&,]", value) if each]


def has_choices(value: str) -> bool:
    """Return whether a constraint says more than that nodes must have some labels."""
    return bool(re.search(r"[|*\[(]", value))


class WarningSignal(NamedTuple):
    """A signal that is sent some time before the job's limit."""

    number: int
    before_s: int
    to_script: bool
    """If not, it goes to the tasks of the job's steps."""


def warning_signal(value: str) -> WarningSignal:
    """Parse `USR1`, `USR1@90` or `B:USR1@90`."""
    flags, _, rest = value.rpartition(":")
    if set(flags.upper()) - set("BR:"):
        raise ValueError(f"{value!r} is not a signal and a time. Write USR1@90 or B:USR1@90.")
    name, has_time, before = rest.partition("@")
    before_s = amounts.whole_number(before) if has_time else DEFAULT_SIGNAL_S
    return WarningSignal(amounts.signal_number(name), before_s, "B" in flags.upper())
