"""The two orders in which Slurm sorts node names."""

import re
from collections.abc import Iterable
from functools import lru_cache

from topology.fabric.hostlist import fold, split_digits

_DIGITS = re.compile(r"[0-9]+")


def natural_key(name: str) -> str:
    """A sort key: runs of digits compare by value, or as text if either begins with 0."""
    prefix, digits = split_digits(name)
    return _natural_prefix(prefix) + _comparable(digits) if digits else _natural_prefix(prefix)


def list_key(name: str) -> tuple[str, int, str]:
    """A sort key: by prefix, then by how many trailing digits there are, then by their value."""
    prefix, digits = split_digits(name)
    return _natural_prefix(prefix), len(digits), digits


def folded(names: Iterable[str]) -> str:
    return fold(sorted(names, key=list_key))


def short_hostlist(names: Iterable[str], max_length: int = 80) -> str:
    """Return the names as a sorted hostlist, truncated to fit in a sentence."""
    text = folded(names)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _comparable(digits: str) -> str:
    return digits + "\0" if digits[0] == "0" else "1" + chr(len(digits)) + digits


@lru_cache(maxsize=4096)
def _natural_prefix(prefix: str) -> str:
    return _DIGITS.sub(lambda run: _comparable(run[0]), prefix)
