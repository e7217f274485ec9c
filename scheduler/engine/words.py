"""Amounts as people say them."""

from collections.abc import Sequence

RESOURCES = ("cpus", "memory_mb", "gpus")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def memory(megabytes: int) -> str:
    if megabytes >= 1024 and megabytes % 512 == 0:
        return f"{megabytes / 1024:,.1f}".removesuffix(".0") + " GB"
    return f"{megabytes:,} MB"


def figure(resource: str, number: int) -> str:
    """An amount of a resource that the sentence has already named."""
    return memory(number) if resource == "memory_mb" else f"{number:,}"


def amount(resource: str, number: int) -> str:
    if resource == "memory_mb":
        return f"{memory(number)} of memory"
    return counted(number, {"cpus": "CPU", "gpus": "GPU"}[resource])


def listed(items: Sequence[str], most: int = 3) -> str:
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def duration(seconds: float) -> str:
    """The two largest units, rounded down: `4 d 23 h`."""
    if seconds < 0.95:
        return f"{max(seconds, 0):.1f} s"
    minutes, secs = divmod(max(int(seconds), 1), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (secs, "s")]
    first = next((n for n, (number, _) in enumerate(parts) if number))
    return " ".join(f"{n} {unit}" for n, unit in parts[first : first + 2] if n)
