"""The one call that a node makes: it reports its attempts, and learns what should run."""

from typing import Literal, NotRequired, TypedDict

Outcome = Literal["succeeded", "failed", "cancelled", "timeout", "out_of_memory", "lost"]


class Hardware(TypedDict):
    cpus: int
    memory_mb: int
    gpus: int
    is_root: bool
    reported_labels: NotRequired[list[str]]
    address: NotRequired[str]


class Spec(TypedDict):
    """All that a supervisor needs to run one job on one node."""

    job: int
    script: str
    workdir: str
    env: dict[str, str]
    gpus: list[int]
    time_limit_s: int | None
    grace_s: int
    account: str
    """The Unix account mapped to the submitter, if any."""
    may_use_own_account: bool
    output_limit: int
    """The server keeps this many bytes: half from the start, and half from the end."""
    whole_output_limit: NotRequired[int]
    """The node keeps the whole up to so many bytes. Its worker adds this."""
    memory_mb: NotRequired[int | None]
    profile_interval_s: NotRequired[int | None]
    sample_backlog: NotRequired[int]
    """This many bytes of samples may wait on the node's disk."""
    refusal: NotRequired[str]
    """Why it must not start after all, if it must not."""


class Ending(TypedDict):
    outcome: Outcome
    exit_code: int | None
    signal: int | None
    detail: str
    at: float
    """By the node's clock."""


class AttemptReport(TypedDict):
    id: str
    ending: Ending | None
    """Withheld until the output is complete, so that a job that has ended has its whole log."""
    output_offset: int
    output: str
    """In base64."""


class Report(TypedDict):
    run: str
    sequence: int
    """Counts up within one run of the worker, so that a late request cannot undo a newer one."""
    now: float
    hardware: Hardware
    listens: bool
    """Whether it takes wake-ups from the broker."""
    fault: str
    """Why it cannot start the jobs that it has been given, if it cannot."""
    attempts: list[AttemptReport]


class Order(TypedDict):
    id: str
    stop: bool
    output_size: int
    spec: Spec | None
    """Sent until the node reports that it has the attempt."""


class Reply(TypedDict):
    interval_s: float
    poll_s: NotRequired[float]
    """The longest pause of a node that gets no wake-ups."""
    queue: str
    orders: list[Order]
    """Every attempt that should be on the node. Any other is stopped or, if it ended, put away."""
