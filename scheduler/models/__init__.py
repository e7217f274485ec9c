from scheduler.models.accounts import UnixAccount
from scheduler.models.attempts import Attempt, Delivery, OutputChunk
from scheduler.models.events import Event, EventKind
from scheduler.models.jobs import ACTIVE, Job, JobState, Submission
from scheduler.models.nodes import Node, NodeState
from scheduler.models.pools import Executor, JoinToken, Policy, Pool
from scheduler.models.reasons import Reason

__all__ = [
    "ACTIVE",
    "Attempt",
    "Delivery",
    "Event",
    "EventKind",
    "Executor",
    "Job",
    "JobState",
    "JoinToken",
    "Node",
    "NodeState",
    "OutputChunk",
    "Policy",
    "Pool",
    "Reason",
    "Submission",
    "UnixAccount",
]
