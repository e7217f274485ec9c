"""What a submission asks for."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from scheduler.models import Launch, Pool
from scheduler.models.jobs import usual_retry_on


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """All that a submitter may say of a job or an array."""

    pool: Pool
    command: str = ""
    image: str = ""
    name: str = ""
    workdir: str = ""
    upload: str = ""
    env: dict[str, str] = field(default_factory=dict)
    launch: str = Launch.EACH_NODE.value
    umask: int | None = None
    rlimits: dict[str, int] | None = None
    sbatch: dict[str, str] | None = None
    priority: int = 0
    nodes: int = 1
    cpus: int = 1
    memory_mb: int | None = None
    gpus: int = 0
    labels: list[str] = field(default_factory=list)
    nodelist: str = ""
    exclude: str = ""
    exclusive: bool = False
    time_limit_s: int | None = None
    warning_signal: int | None = None
    warning_before_s: int | None = None
    grace_s: int | None = None
    preemptible: bool = False
    checkpoint_signal: int | None = None
    mail_type: str = ""
    link: str = ""
    metadata: dict[str, str] | None = None
    profile_interval_s: int | None = 1
    dataset: str = ""
    held: bool = False
    not_before: datetime | None = None
    after: list[int] = field(default_factory=list)
    after_outcome: str = "success"
    conditions: dict[str, Any] | None = None
    retries: int = 0
    retry_on: list[str] = field(default_factory=usual_retry_on)

    array: str = ""
    array_cap: int | None = None
    after_arrays: list[int] = field(default_factory=list)
    after_same_index: list[int] = field(default_factory=list)
    after_same_name: bool = False


EXPANDED = ("array", "array_cap", "after_arrays", "after_same_index", "after_same_name")
STORED = tuple(name for name in JobSpec.__annotations__ if name not in EXPANDED)
"""The fields of a spec that a job keeps as they are."""
