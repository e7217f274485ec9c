"""Parses sizes, times and ids as people type them. A ValueError says what to type instead."""

import math
import re
import signal
from datetime import datetime, time, timedelta
from typing import NamedTuple

NUMBER = r"([0-9]{1,12}(?:\.[0-9]+)?|\.[0-9]+)"
CLOCK_TIME = r"[0-9]{1,2}(:[0-9]{2}){1,2}"
MEGABYTES = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2}
SECONDS = {
    **dict.fromkeys(["w", "week", "weeks"], 604_800),
    **dict.fromkeys(["d", "day", "days"], 86_400),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
}
NO_LIMIT = ("unlimited", "infinite", "none")
NAMED_TIMES = {"midnight": "00:00", "tomorrow": "00:00", "noon": "12:00"}


class Id(NamedTuple):
    number: int
    is_array: bool


def megabytes(text: str) -> int:
    """Parse a size. Units are powers of 1,024, and a bare number is MB, as in Slurm."""
    match = re.fullmatch(rf"{NUMBER}\s*(?:([kmgt])i?b?)?", text.strip().lower())
    if not (match and float(match[1])):
        raise ValueError(f"{text!r} is not a size. Write 512M, 4G or 1.5T.")
    return math.ceil(float(match[1]) * MEGABYTES[match[2] or ""])


def seconds(text: str) -> int | None:
    """Parse a duration, with units or in one of Slurm's forms. None means no limit."""
    typed = text.strip().lower()
    if typed in NO_LIMIT:
        return None
    if match := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", typed):
        days, parts = match[1], [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        clock = sum(part * unit for part, unit in zip(parts, units, strict=False))
        return int(days or 0) * 86_400 + clock or None
    term = re.compile(rf"{NUMBER}\s*([a-z]+)\s*")
    terms = term.findall(typed)
    if not terms or term.sub("", typed) or any(unit not in SECONDS for _, unit in terms):
        raise ValueError(f"{text!r} is not a length of time. Write 90s, 1h30m or 1-12:00:00.")
    return math.ceil(round(sum(float(n) * SECONDS[unit] for n, unit in terms), 6)) or None


def moment(text: str, now: datetime | None = None) -> str:
    """Parse a future time to ISO 8601. Without a zone it is local; without a date, the next."""
    now, typed = now or datetime.now().astimezone(), text.strip().lower()
    try:
        if typed == "now":
            return now.isoformat()
        if match := re.fullmatch(r"(?:now)?\s*\+\s*(.+)", typed):
            ahead = int(match[1]) if match[1].isdecimal() else seconds(match[1])
            return (now + timedelta(seconds=ahead or 0)).isoformat()
        if re.fullmatch(CLOCK_TIME, clock := NAMED_TIMES.get(typed, typed)):
            at = _clock_time(clock)
            day = now.date() + timedelta(days=at <= now.time())
            return datetime.combine(day, at).astimezone().isoformat()
        return datetime.fromisoformat(typed.upper()).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time. Write now+2h, 18:30 or 2030-01-31T08:00."
        ) from None


def past_moment(text: str, now: datetime | None = None) -> str:
    """Parse a duration ago, the latest such clock time, or a date, to ISO 8601."""
    now, typed = now or datetime.now().astimezone(), text.strip().lower()
    try:
        if re.fullmatch(CLOCK_TIME, typed):
            at = _clock_time(typed)
            day = now.date() - timedelta(days=at > now.time())
            return datetime.combine(day, at).astimezone().isoformat()
        if re.match("[0-9]{4}-[0-9]{2}-", typed):
            return datetime.fromisoformat(typed.upper()).astimezone().isoformat()
        ago_s = seconds(re.sub(r"^(now\s*)?-|\s+ago$", "", typed))
        return (now - timedelta(seconds=ago_s or 0)).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time. Write 2h, 18:30 or 2030-01-31T08:00.") from None


def _clock_time(text: str) -> time:
    return time.fromisoformat(f"0{text}" if text[1] == ":" else text)


def whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text.strip()):
        raise ValueError(f"{text!r} is not a whole number.")
    return int(text)


def ids(text: str) -> list[Id]:
    """Parse `7`, `#7` or `7,8`, and `a3` for a whole array."""
    found = []
    for word in re.split(r"[\s,:]+", text.strip()):
        if not (match := re.fullmatch("(a|#|)([0-9]{1,18})", word)):
            raise ValueError(f"{word!r} is not an id. Write 7 for a job, or a3 for an array.")
        found.append(Id(int(match[2]), match[1] == "a"))
    return found


def signal_number(text: str) -> int:
    """Parse `USR1`, `SIGUSR1` or `10`."""
    typed = text.strip().upper()
    if re.fullmatch("[0-9]{1,2}", typed) and 0 < int(typed) < signal.NSIG:
        return int(typed)
    if found := signal.Signals.__members__.get(f"SIG{typed.removeprefix('SIG')}"):
        return found.value
    raise ValueError(f"{text!r} is not a signal. Write USR1, SIGTERM or 10.")
