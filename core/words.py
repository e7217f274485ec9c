"""Formatting amounts for people. It imports no Django, so the apps' pure parts may use it."""

import signal
from collections.abc import Sequence
from datetime import UTC, datetime


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], max_items: int = 3) -> str:
    if len(items) > max_items + 1:
        items = [*items[:max_items], f"{len(items) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def memory(megabytes: int) -> str:
    """Format requested memory exactly: `1.5 GB`, `1,500 MB`."""
    if megabytes >= 1024 and megabytes % 512 == 0:
        return f"{megabytes / 1024:,.1f}".removesuffix(".0") + " GB"
    return f"{megabytes:,} MB"


def size(kib: float) -> str:
    """Format a measured size to two or three significant figures."""
    amount, units = kib, ["KB", "MB", "GB", "TB"]
    while amount >= 1000 and len(units) > 1:
        amount, units = amount / 1024, units[1:]
    return f"{rounded(amount)} {units[0]}"


def rounded(number: float) -> str:
    if 0 < number < 0.005:
        return "under 0.01"
    decimals = 0 if number >= 100 else 1 if number >= 1 else 2
    return f"{number:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{number:,.0f}"


def duration(seconds: float) -> str:
    """Format a duration in its two largest units, rounded down from a minute on: `4 d 23 h`."""
    if seconds < 0.95:
        return f"{max(seconds, 0):.1f} s"
    if seconds < 10:
        return f"{rounded(max(seconds, 1))} s"
    minutes, secs = divmod(round(seconds) if seconds < 60 else int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (secs, "s")]
    first = next((n for n, (number, _) in enumerate(parts) if number))
    return " ".join(f"{n} {unit}" for n, unit in parts[first : first + 2] if n)


def exact_duration(seconds: int) -> str:
    """Format a duration exactly and in full words: `1 hour 30 minutes`."""
    parts = []
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)):
        number, seconds = divmod(seconds, length)
        parts += [counted(number, unit)] if number else []
    return " ".join(parts)


def moment(seconds: float) -> str:
    """Format a Unix time in UTC, with its seconds only if it has any: `2030-01-31 08:00 UTC`."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00") + " UTC"


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
