"""Resources as people say them."""

from core.words import counted, memory

RESOURCES = ("cpus", "memory_mb", "gpus")


def figure(resource: str, number: int) -> str:
    """An amount of a resource that the sentence has already named."""
    return memory(number) if resource == "memory_mb" else f"{number:,}"


def amount(resource: str, number: int) -> str:
    if resource == "memory_mb":
        return f"{memory(number)} of memory"
    return counted(number, {"cpus": "CPU", "gpus": "GPU"}[resource])
