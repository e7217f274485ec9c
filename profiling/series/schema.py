"""How samples are stored: Slurm's grouped schema, and the fields that our own nodes add."""

from typing import NamedTuple

TASK = "task"
MEASUREMENTS = (TASK, "network", "filesystem", "energy")
EXTRA_TAGS = ("cluster", "sluid", "uid", "user")

TASK_FIELDS: dict[str, type] = {
    "CPUFrequency": int,
    "CPUTime": float,
    "CPUUtilization": float,
    "GPUMemMB": int,
    "GPUUtilization": float,
    "RSS": int,
    "VMSize": int,
    "Pages": int,
    "ReadMB": float,
    "WriteMB": float,
    # Shunter's own
    "PSS": int,
    "HWM": int,
    "JobHWM": int,
    "FileRSS": int,
    "Interval": float,
    "Skipped": int,
}
NETWORK_FIELDS: dict[str, type] = {
    "PacketsIn": int,
    "PacketsOut": int,
    "InMB": float,
    "OutMB": float,
}
FILESYSTEM_FIELDS: dict[str, type] = {
    "Reads": int,
    "Writes": int,
    "ReadMB": float,
    "WriteMB": float,
}
FIELD_TYPES = TASK_FIELDS | NETWORK_FIELDS | FILESYSTEM_FIELDS

BATCH = "batch"
STEP_NAMES = {
    str(number): name
    for signed, name in ((-5, BATCH), (-4, "extern"), (-6, "interactive"))
    for number in (signed, signed + 2**32)
}

GPU_FIELDS = ("GPUMemMB", "GPUUtilization")
MAX_GPU_MB = 64 * 2**20
MAX_GPU_PERCENT = 100 * 1024

Fields = dict[str, float]


class JobKey(NamedTuple):
    cluster: str
    job: int


class Series(NamedTuple):
    """A measurement and its tags. A tag that is absent is empty."""

    measurement: str
    cluster: str
    job: int
    step: str
    host: str
    task: str
    sluid: str = ""
    uid: str = ""
    user: str = ""

    @property
    def key(self) -> JobKey:
        return JobKey(self.cluster, self.job)


Batch = dict[Series, dict[int, Fields]]
"""For each series, the fields at each second."""


def field_type(name: str) -> type:
    """Return the type that a field is stored as, whoever writes it.

    A store fixes a field's type at its first write.
    """
    return int if is_energy(name) else FIELD_TYPES.get(name, float)


def is_energy(field: str) -> bool:
    return field.endswith("Power") or field == "Energy"


def measurement_of(field: str, task: str) -> str | None:
    """Find the measurement of a per-field line. Only a task's line has a numeric `task` tag."""
    if field in TASK_FIELDS and task.isdigit():
        return TASK
    if field in NETWORK_FIELDS:
        return "network"
    if field in FILESYSTEM_FIELDS:
        return "filesystem"
    return "energy" if is_energy(field) else None


def has_invalid_gpu_values(fields: Fields) -> bool:
    """Detect the uninitialised memory that Slurm 26.05 sends when GPU accounting is off."""
    megabytes, percent = fields.get("GPUMemMB", 0), fields.get("GPUUtilization", 0)
    is_sane_percent = percent == 0 or 0.01 <= percent <= MAX_GPU_PERCENT
    return not (0 <= megabytes <= MAX_GPU_MB and is_sane_percent)


def step_order(step: str) -> tuple[bool, int, str]:
    """A sort key that puts named steps first, then numbered ones in numeric order."""
    return step.isdigit(), len(step) * step.isdigit(), step
