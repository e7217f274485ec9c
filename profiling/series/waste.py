"""What a job held and did not use, over the time that its samples cover."""

from typing import NamedTuple

from profiling.series.summary import Summary


class RequestedResources(NamedTuple):
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int


class Waste(NamedTuple):
    cpu_efficiency: float
    memory_efficiency: float | None
    gpu_efficiency: float | None
    idle_cpu_hours: float
    idle_memory_gb_hours: float | None
    idle_gpu_hours: float | None


def of(request: RequestedResources, summary: Summary) -> Waste:
    """Compare usage with the request. Memory counts at its peak, which has to be reserved."""
    node_hours = summary.covered_s / 3600
    cpu = summary.usage.cpu_time_s / (summary.covered_s * request.cpus)
    memory = gpu = None
    # Slurm's plugin gives only RSS, which counts shared pages for each task, and so overstates use.
    peak_kib = (
        summary.usage.peak_memory_kib or (summary.usage.peak_total_rss_kib or 0) / request.nodes
    )
    if request.memory_mb and peak_kib:
        memory = peak_kib / 1024 / request.memory_mb
    if request.gpus and summary.mean_gpu_percent is not None:
        gpu = summary.mean_gpu_percent / 100 / (request.gpus * request.nodes)

    def idle(efficiency: float, amount: float) -> float:
        return max(1 - efficiency, 0) * amount * node_hours

    return Waste(
        cpu,
        memory,
        gpu,
        idle(cpu, request.cpus),
        None if memory is None else idle(memory, (request.memory_mb or 0) / 1024),
        None if gpu is None else idle(gpu, request.gpus),
    )
