"""A process's umask and soft resource limits, as they carry over to a job or a step."""

import os
import resource
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

NAMES = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
NUMBERS = {name: getattr(resource, f"RLIMIT_{name.upper()}") for name in NAMES}
UNLIMITED = -1

Limits = Mapping[str, int]


def current_umask() -> int:
    os.umask(found := os.umask(0o077))
    return found


@contextmanager
def umask(wanted: int | None) -> Iterator[None]:
    before = os.umask(current_umask() if wanted is None else wanted)
    try:
        yield
    finally:
        os.umask(before)


def soft_limits() -> dict[str, int]:
    return {name: resource.getrlimit(number)[0] for name, number in NUMBERS.items()}


def is_imposed(name: str) -> bool:
    """Return whether this machine caps the limit where it stands, so the user cannot raise it."""
    soft, hard = resource.getrlimit(NUMBERS[name])
    return soft == hard != UNLIMITED


def apply(limits: Limits) -> None:
    """Set soft limits, each no higher than the hard limit that this machine has."""
    for name, wanted in limits.items():
        _, hard = resource.getrlimit(NUMBERS[name])
        is_too_high = hard != UNLIMITED and not 0 <= wanted <= hard
        resource.setrlimit(NUMBERS[name], (hard if is_too_high else wanted, hard))
