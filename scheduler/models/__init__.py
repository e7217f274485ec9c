from scheduler.models.accounts import UnixAccount
from scheduler.models.attempts import Attempt, Delivery, OutputChunk
from scheduler.models.events import Event, EventKind
from scheduler.models.futures import Forecast, Outlook, Replay
from scheduler.models.jobs import ACTIVE, Job, JobArray, JobState, Outcome, Submission
from scheduler.models.limits import Quota, Share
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
    "Forecast",
    "Job",
    "JobArray",
    "JobState",
    "JoinToken",
    "Node",
    "NodeState",
    "Outcome",
    "Outlook",
    "OutputChunk",
    "Policy",
    "Pool",
    "Quota",
    "Reason",
    "Replay",
    "Share",
    "Submission",
    "UnixAccount",
]
