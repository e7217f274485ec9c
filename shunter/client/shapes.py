"""The API's JSON, as types. docs/api.md says what each field means."""

from typing import Any, Literal, NotRequired, TypedDict

State = Literal[
    "queued", "running", "succeeded", "failed", "cancelled", "timeout", "out_of_memory", "lost"
]
ACTIVE = ("queued", "running")


class JobFields(TypedDict, total=False):
    """The fields that can be submitted. Sizes are per node."""

    pool: str
    command: str
    name: str
    workdir: str
    env: dict[str, str]
    launch: str
    image: str | None
    umask: int | None
    rlimits: dict[str, int] | None
    sbatch: dict[str, str] | None
    priority: int
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int
    labels: list[str]
    nodelist: str
    exclude: str
    exclusive: bool
    time_limit_s: int | None
    profile_interval_s: int | None
    dataset: str | None
    held: bool
    not_before: str | None
    after: list[int]
    after_arrays: list[int]
    after_same_index: list[int]
    after_same_name: bool
    after_outcome: str
    retries: int
    retry_on: list[str]
    array: str | int
    array_cap: int | None
    warning_signal: int | str | None
    warning_before_s: int | None
    grace_s: int | None
    preemptible: bool
    checkpoint_signal: int | str | None
    mail_type: str
    upload: str | None
    link: str
    metadata: dict[str, str] | None


class Reason(TypedDict):
    scheduler: str
    code: str
    message: str
    label: NotRequired[str]
    remedy: NotRequired[str]
    blocked_by: list[int]
    blocked_by_count: int
    figures: dict[str, Any]


class Placement(TypedDict):
    node: str
    gpus: list[int]


class InSlurm(TypedDict):
    cluster: str
    id: str | None
    account: str | None
    mirrored: bool
    suspended: NotRequired[bool]


class InKubernetes(TypedDict):
    kind: str
    namespace: str
    name: str
    uid: str
    unqueued: bool
    sized_by: str
    problem: str
    stuck: str


class Job(JobFields):
    id: int
    owner: str | None
    state: State
    final: NotRequired[bool]
    cause: NotRequired[str | None]
    reason: Reason | None
    effective_priority: int
    placement: list[Placement]
    try_number: int
    array_id: int | None
    array_index: int | None
    array_job_id: NotRequired[int | None]
    rerun: NotRequired[int | None]
    warnings: NotRequired[list[str]]
    submitted_at: str
    started_at: str | None
    finished_at: str | None
    cancel_requested: bool
    exit_code: int | None
    signal: int | None
    detail: str | None
    lease_expires_at: str | None
    node_attributes: NotRequired[dict[str, dict[str, str]] | None]
    slurm: NotRequired[InSlurm | None]
    kubernetes: NotRequired[InKubernetes | None]


def is_final(job: Job) -> bool:
    """Whether the job has ended for good. A 0.1.0 server does not say, so any ending counts."""
    return job.get("final", job["state"] not in ACTIVE)


def may_be_found(job: Job) -> bool:
    """Whether the job is lost, but its node may still return with it."""
    return job["state"] == "lost" and not is_final(job)


class UsageRow(TypedDict):
    name: str
    cpu_hours: float
    gpu_hours: float
    cpu_hours_measured: float
    gpu_hours_measured: float
    cpu_hours_used: float | None
    gpu_hours_used: float | None
    starts: int
    wait_hours: float
    mean_wait_s: float | None


class Usage(TypedDict):
    since: str
    until: str
    group_by: str
    total: UsageRow
    results: list[UsageRow]
    complete: bool
    notes: list[str]


class Event(TypedDict):
    id: int
    at: str
    kind: str
    job: int | None
    node: str | None
    pool: str | None
    from_state: str | None
    to_state: str | None
    cause: str | None
    try_number: int | None
    final: bool | None
    by: str | None
    text: str


class Array(TypedDict):
    id: int
    size: int
    cap: int | None
    states: dict[State, int]


class Attempt(Placement):
    id: int
    try_number: int
    output_size: int


class Suggestion(TypedDict):
    change: JobFields
    expected_start: str
    message: str


class Forecast(TypedDict):
    expected_start: str | None
    forecast_note: str
    suggestions: list[Suggestion] | None
    estimated_by: NotRequired[str]


class Preview(Forecast):
    request: NotRequired[JobFields]
    """The fields that the job would have."""
    warnings: NotRequired[list[str]]


class Why(Forecast):
    likely_start: NotRequired[str | None]
    start_range: NotRequired[list[str] | None]
    likely_note: NotRequired[str]
    guarded_at: NotRequired[str | None]
    likely_inferred: NotRequired[bool]
    likely_end: NotRequired[str | None]
    reason: Reason | None
    position: int | None
    root_blockers: list[int]


class Pool(TypedDict):
    name: str
    executor: str
    runs_commands: NotRequired[bool]
    places_jobs: NotRequired[bool]
    controls_processes: NotRequired[bool]
    runs_images: NotRequired[bool]
    paused: NotRequired[str]
    max_time_limit_s: int | None
    lease_ttl_s: int | None


class MaintenanceWindow(TypedDict):
    id: int
    pool: str
    starts_at: str
    ends_at: str
    reason: str
    nodes: str
    stop_jobs: bool
    overlapping_jobs: list[int]


class Node(TypedDict):
    id: int
    pool: str
    name: str
    cpus: int
    memory_mb: int
    gpus: int
    labels: list[str]
    reported_labels: list[str]
    address: str
    state: str
    drained: bool
    fault: str
    drain_reason: NotRequired[str]
    suspect: NotRequired[bool]
    quarantined: NotRequired[bool]
    resetting_until: NotRequired[str | None]
    attributes: NotRequired[dict[str, str] | None]
    confinement: NotRequired[str | None]
    foreign_gpus: NotRequired[list[int]]


class Me(TypedDict):
    username: str
    is_admin: bool
    cluster: str
    max_upload_bytes: NotRequired[int]
