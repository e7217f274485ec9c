"""Single values, in the spellings of Slurm 22.05 to 26.05."""

import math
import re
from functools import lru_cache

ABSENT = frozenset({"", "N/A", "(null)", "NONE", "None", "none", "Unknown"})
FACTORS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40, "P": 1 << 50}
MAX_INT = 2**31 - 1
YEAR_S = 365 * 86_400
"""What the backfill scheduler makes of no limit, as it starts the job."""

_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?)([KMGTP]?)")
_DURATION = re.compile(r"(?:([0-9]+)-)?(?:([0-9]+):)?([0-9]+):([0-9]+(?:\.[0-9]+)?)")
_GPUS = re.compile(r"(?:gres[:/])?gpu(?P<model>:[^:=]*)??(?:[:=](?P<count>[0-9]+))?")


def text(value: str) -> str:
    return "" if value in ABSENT else value


def moment(value: str) -> int | None:
    """Read a time that was printed with SLURM_TIME_FORMAT=%s."""
    return int(value) if value.isdecimal() else None


def count(value: str) -> int:
    """Read a count, such as `2K`. Of a range such as `2-4`, it gives the least."""
    found = _AMOUNT.match(value)
    return min(math.ceil(float(found[1]) * FACTORS[found[2]]), MAX_INT) if found else 0


def megabytes(value: str) -> int:
    found = _AMOUNT.match(value)
    return math.ceil(float(found[1]) * FACTORS[found[2] or "M"] / FACTORS["M"]) if found else 0


def seconds(value: str) -> float:
    """Read a duration such as `1-02:03:04` or `03:04.567`. Anything else gives 0."""
    if (found := _DURATION.fullmatch(value)) is None:
        return 0
    days, hours, minutes, rest = (float(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


@lru_cache(maxsize=4096)
def limit_s(value: str) -> int | None:
    """Read a time limit. UNLIMITED and its like give None."""
    limit = int(min(seconds(value), MAX_INT))
    return None if limit in (0, YEAR_S) else limit


def gpus(value: str) -> int:
    """Count the GPUs in `gpu:a100:2(IDX:0-1),mps:100` or `cpu=4,gres/gpu=2,gres/gpu:a100=2`."""
    items = filter(None, map(_GPUS.fullmatch, re.sub(r"\([^)]*\)", "", value).split(",")))
    counts = [(bool(item["model"]), int(item["count"] or 1)) for item in items]
    if "=" in value and (totals := [number for has_model, number in counts if not has_model]):
        return totals[0]
    return sum(number for _, number in counts)


@lru_cache(maxsize=4096)
def features(value: str) -> tuple[str, ...]:
    """Read the features that each of a job's nodes must have. Of choices, it gives none."""
    names = re.split("[&,]", text(value))
    return tuple(names) if all(re.fullmatch(r"[\w.:=+-]+", name) for name in names) else ()


def ending(value: str) -> tuple[int | None, int | None]:
    """Read the exit code, as a shell gives it, and the signal. Neither, if it never ran."""
    code, colon, signal = value.partition(":")
    if not (code + signal).isdecimal():
        return None, None
    # 22.05 prints a wait status, and there one of Slurm's own error numbers if the launch failed.
    status, killed_by = (int(code), int(signal)) if colon else divmod(int(code), 256)
    if status and killed_by:
        return None, None
    killed_by &= 0x7F  # The next bit tells of a core dump.
    return (128 + killed_by, killed_by) if killed_by else (status, None)
