"""Resources as people say them."""

from core.words import counted, memory

RESOURCES = ("cpus", "memory_mb", "gpus")


def figure(resource: str, number: int) -> str:
    """Word an amount of a resource that the sentence has already named: “2”, or “4 GB”."""
    return memory(number) if resource == "memory_mb" else f"{number:,}"


def amount(resource: str, number: int) -> str:
    """Word an amount with its resource: “2 GPUs”, or “4 GB of memory”."""
    if resource == "memory_mb":
        return f"{memory(number)} of memory"
    return counted(number, {"cpus": "CPU", "gpus": "GPU"}[resource])
