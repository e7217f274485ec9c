"""The sentences that the pages of profiles lead with."""

from collections.abc import Callable, Mapping, Sequence

from core.words import counted, duration, listed, memory, rounded, size
from profiling.models import ProfileRun
from profiling.series.completeness import RUNNING


def describe_usage(run: ProfileRun) -> str:
    if run.first_sample is None:
        if run.gaps.all():
            return "None of its samples could be kept."
        if run.has_new_samples:
            return "Its samples have not been read yet."
        if run.expects_samples:
            return "No sample has come yet. If the sample store is down, they wait on the node."
        return "No sample of it has come."

    held = ""
    if run.peak_kib:
        requested = f" of the {memory(run.memory_mb)} that it asked for" if run.memory_mb else ""
        held = f"held at most {size(run.peak_kib)}{requested}, and "
    worked = f"used {duration(run.cpu_time_s)} of CPU time"
    if run.cpus and run.mean_cores is not None:
        cpus = counted(run.cpus * run.nodes, "CPU")
        worked = f"kept {rounded(run.mean_cores)} of its {cpus} busy"
    span = duration(run.elapsed_s)
    if run.tries > 1:
        span = f"{run.tries:,} tries, {span} in all,"
    opening = f"In {span} so far it has" if run.outcome == RUNNING else f"In {span} it"
    return f"{opening} {held}{worked}."


def request(change: Mapping[str, int]) -> str:
    """Describe a changed request, as in "2 GB and 4 CPUs"."""
    wording: dict[str, Callable[[int], str]] = {
        "memory_mb": memory,
        "cpus": lambda number: counted(number, "CPU"),
        "gpus": lambda number: counted(number, "GPU") if number else "no GPU",
        "time_limit_s": duration,
    }
    return listed([wording[name](value) for name, value in change.items()])


def describe_differences(runs: Sequence[ProfileRun]) -> str:
    if len(sampled := [run for run in runs if run.samples]) < 2:
        return "Tick two or more runs with samples in the list of profiles to compare them."
    quickest = min(sampled, key=lambda run: run.elapsed_s)
    largest = max(sampled, key=lambda run: run.peak_kib or 0)
    subject = "It also" if largest == quickest else largest
    return (
        f"{quickest} ran for the shortest time, {duration(quickest.elapsed_s)}. "
        f"{subject} held the most memory, {size(largest.peak_kib or 0)}."
    )
