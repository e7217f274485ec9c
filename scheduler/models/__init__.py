from scheduler.models.accounts import UnixAccount
from scheduler.models.attempts import Attempt, Delivery, OutputChunk
from scheduler.models.clusters import Cluster, Discovery
from scheduler.models.events import Event, EventKind
from scheduler.models.futures import Forecast, Outlook, Replay
from scheduler.models.jobs import ACTIVE, Job, JobArray, JobState, Outcome, Submission
from scheduler.models.limits import Quota, Share
from scheduler.models.nodes import Node, NodeState
from scheduler.models.pools import Executor, JoinToken, Policy, Pool, Wakeup
from scheduler.models.reasons import Reason
from scheduler.models.slurm_jobs import SlurmJob

__all__ = [
    "ACTIVE",
    "Attempt",
    "Cluster",
    "Delivery",
    "Discovery",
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
    "SlurmJob",
    "Submission",
    "UnixAccount",
    "Wakeup",
]
