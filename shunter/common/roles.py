from enum import StrEnum


class Role(StrEnum):
    """A part of the server. Each but `web` and `beat` is a Celery worker on the queue so named."""

    WEB = "web"
    CYCLES = "cycles"
    FORECASTS = "forecasts"
    BACKGROUND = "background"
    BENCHMARKS = "benchmarks"
    SLURM = "slurm"
    KUBERNETES = "kubernetes"
    NOTIFICATIONS = "notifications"
    BEAT = "beat"
