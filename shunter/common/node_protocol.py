"""The calls between a node and the server, declared once. Each side validates what it receives.

A node joins once. After that it makes one call, in which it reports its attempts and learns what
should run. Unknown keys are ignored, so an optional key can be added without a new version.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

VERSION = 1
"""A server accepts its own version and every earlier one."""
VERSION_HEADER = "Shunter-Protocol"
"""On each request and response. Release 0.1.0 speaks version 1, and sends no such header."""
UNKNOWN_NODE_TOKEN = "This node's token is no longer known. Join the pool again."
UNKNOWN_JOIN_TOKEN = "This join token is unknown, expired or revoked."
"""Nodes recognise these two refusals by their exact words, which therefore never change."""

_STORABLE = r"\A[^\x00\ud800-\udfff]*\Z"
_BASE64 = r"\A(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\Z"
_MAX_INT = 2**31 - 1

Id = Annotated[str, Meta(pattern=r"\A[\w-]{1,32}\Z")]
Name = Annotated[str, Meta(min_length=1, max_length=128, pattern=_STORABLE)]
Message = Annotated[str, Meta(max_length=5000, pattern=_STORABLE)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
UnixTime = Annotated[float, Meta(ge=-1e12, le=1e12)]
Port = Annotated[int, Meta(ge=1, le=65_535)]
SignalTarget = Literal["steps", "script", "all", "handlers"]
ChannelTarget = Literal["session", "terminal", "port"]
Confinement = Literal["cgroup", "affinity", "none"]
Outcome = Literal["succeeded", "failed", "cancelled", "timeout", "out_of_memory", "lost"]


class Hardware(TypedDict):
    cpus: Annotated[int, Meta(ge=1, le=_MAX_INT)]
    memory_mb: Annotated[int, Meta(ge=0, le=_MAX_INT)]
    gpus: Annotated[int, Meta(ge=0, le=1024)]
    is_root: bool
    reported_labels: NotRequired[list[str]]
    address: NotRequired[Annotated[str, Meta(max_length=255, pattern=_STORABLE)]]


class JoinRequest(TypedDict):
    pool: Name
    name: Name
    hardware: Hardware


class JoinReply(TypedDict):
    token: Annotated[str, Meta(pattern=r"\Ashunter_node_[!-~]+\Z")]


class Files(TypedDict):
    """Where a script's streams go, as patterns of Slurm's. An empty one has no file."""

    output: str
    error: str
    input: str
    append: bool
    is_optional: bool
    """The script did not name its output file, so it runs even if that cannot be written."""


class WarningSignal(TypedDict):
    number: int
    before_s: int
    """How long before the time limit it is sent."""
    to: SignalTarget


class Allocation(TypedDict):
    """What a job's own commands know of it. The node stores this where only the job can read it."""

    job: int
    nodes: list[str]
    rank: int
    cpus: int
    gpus: int
    runs_once: bool
    grace_s: int
    secret: str
    """The same on all nodes of a try. Whoever has it can start steps there."""
    token: str
    """For Slurm's commands in the job, which are offered only if this is not empty."""
    url: NotRequired[str]
    """The server's address. The worker adds this key."""
    variables: NotRequired[dict[str, str]]
    """Those that name the job in Slurm's terms. The supervisor adds this key."""
    peers: NotRequired[list[tuple[str, int]]]
    """Where each node takes steps. The supervisor adds this key once all have told."""


class UploadedFolder(TypedDict):
    name: Annotated[str, Meta(pattern=r"\A\w[\w.-]*\Z")]
    token: str
    """The attempt's own, with which the node fetches it."""
    url: NotRequired[str]
    variables: NotRequired[dict[str, str]]
    """The server's address, and the proxies and certificates for it. The worker adds these keys."""


class Spec(TypedDict):
    """All that a supervisor needs to run one job on one node."""

    job: int
    script: str
    workdir: str
    env: dict[str, str]
    gpus: list[Count]
    time_limit_s: int | None
    grace_s: int
    account: str
    """The Unix account mapped to the submitter, if any."""
    may_use_own_account: bool
    output_limit: int
    """The server keeps this many bytes: half from the start, and half from the end."""
    whole_output_limit: NotRequired[int]
    """The node keeps the whole output up to this many bytes. Its worker adds this key."""
    memory_mb: NotRequired[int | None]
    profile_interval_s: NotRequired[int | None]
    sample_backlog: NotRequired[int]
    """This many bytes of samples may wait on the node's disk."""
    refusal: NotRequired[str]
    """If not empty, the attempt fails for this reason, and its script does not run."""
    only_holds: NotRequired[bool]
    """The script runs on another node. This one runs just the steps that it is sent."""
    private_upload: NotRequired[str]
    """The path of its dataset, if that is in the server's data folder, closed to other accounts."""
    upload: NotRequired[UploadedFolder]
    """The job runs in this, and has no `workdir`."""
    umask: NotRequired[int]
    rlimits: NotRequired[dict[str, int]]
    files: NotRequired[Files]
    warning_signal: NotRequired[WarningSignal]
    allocation: NotRequired[Allocation]
    confine_to_cpus: NotRequired[Count]
    """If given, the job is kept to this many CPUs, and to its memory, as well as the node can."""


class Channel(TypedDict):
    """A connection from a job's owner, which the node completes by calling the server."""

    ticket: str
    to: ChannelTarget
    port: int | None
    url: NotRequired[str]
    variables: NotRequired[dict[str, str]]
    """The worker adds these two: the server's address, and its own settings for reaching it."""


class Instruction(TypedDict):
    """Something for a running attempt's supervisor to do, once. It has one of the optional keys."""

    id: Id
    peers: NotRequired[list[tuple[str, int]]]
    signal: NotRequired[tuple[int, SignalTarget]]
    channel: NotRequired[Channel]
    time_limit_s: NotRequired[int | None]
    """Takes the place of the spec's, and counts from the same start."""


class Ending(TypedDict):
    outcome: Outcome
    exit_code: Annotated[int, Meta(ge=0, le=255)] | None
    signal: Annotated[int, Meta(ge=1, le=127)] | None
    detail: Message
    at: UnixTime
    """When it ended, by the node's clock."""
    node_fault: NotRequired[Message]
    """How the health check before the job, or the clean-up after it, failed."""
    never_ran: NotRequired[bool]
    """The script was not started, because of that fault."""


class AttemptReport(TypedDict):
    id: Id
    ending: Ending | None
    """Withheld until the output is complete, so that a job that has ended has its whole log."""
    output_offset: Count
    output: Annotated[str, Meta(pattern=_BASE64)]
    """The output from that offset on, in base64."""
    step_port: NotRequired[Port]
    instructions: NotRequired[list[Id]]
    """Those of the last reply that it has stored."""


class Report(TypedDict):
    run: Id
    """Chosen at random each time that the worker starts."""
    sequence: Count
    """Counts up within one run of the worker, so that a late request cannot undo a newer one."""
    now: UnixTime
    hardware: Hardware
    listens: bool
    """Whether the node takes wake-ups from the broker."""
    fault: Message
    """Why the node cannot start jobs. Empty if it can."""
    attempts: list[AttemptReport]
    runs_steps: NotRequired[bool]
    """Whether it knows the keys of a spec from `only_holds` on, and takes instructions."""
    confinement: NotRequired[Confinement]
    """How it confines jobs. A worker that sends this also takes new limits, and `stop_with`."""
    foreign_gpus: NotRequired[list[Annotated[int, Meta(ge=0, lt=1024)]]]
    """The GPUs on which a process computes that is not of the job which holds that GPU."""
    health_fault: NotRequired[Message]
    """How the health check on the timer failed. It is sent until a report with it is answered."""


class StopWith(TypedDict):
    """How a job that will run again is stopped, in place of SIGTERM and its own grace."""

    signal: int
    grace_s: int


class Order(TypedDict):
    id: Id
    stop: bool
    stop_with: NotRequired[StopWith]
    output_size: Count
    """How many bytes of the attempt's output the server has."""
    spec: Spec | None
    """Sent until the node reports that it has the attempt."""
    instructions: NotRequired[list[Instruction]]


class Reply(TypedDict):
    interval_s: Seconds
    """The longest pause between two reports."""
    poll_s: NotRequired[Seconds]
    """The longest pause of a node that gets no wake-ups."""
    heartbeat_timeout_s: NotRequired[Seconds]
    """The silence after which the server marks the node as down."""
    in_reply_to: NotRequired[tuple[Id, Count]]
    """The report's run and sequence, so that a node cannot act on a reply from a cache."""
    queue: str
    orders: list[Order]
    """Every attempt that should be on the node. Any other is stopped or, if it ended, archived."""
