from scheduler.models.accounts import UnixAccount
from scheduler.models.attempts import Attempt, Delivery, OutputChunk
from scheduler.models.clusters import Cluster, Discovery
from scheduler.models.events import Event, EventKind
from scheduler.models.external_jobs import ExternalJob
from scheduler.models.forecasts import Forecast, JobForecast, Replay
from scheduler.models.jobs import ACTIVE, Job, JobArray, JobState, Outcome, Submission
from scheduler.models.limits import Quota, Share
from scheduler.models.nodes import Node, NodeState
from scheduler.models.pools import Executor, JoinToken, Policy, Pool, Wakeup
from scheduler.models.reasons import Reason

__all__ = [
    "ACTIVE",
    "Attempt",
    "Cluster",
    "Delivery",
    "Discovery",
    "Event",
    "EventKind",
    "Executor",
    "ExternalJob",
    "Forecast",
    "Job",
    "JobArray",
    "JobForecast",
    "JobState",
    "JoinToken",
    "Node",
    "NodeState",
    "Outcome",
    "OutputChunk",
    "Policy",
    "Pool",
    "Quota",
    "Reason",
    "Replay",
    "Share",
    "Submission",
    "UnixAccount",
    "Wakeup",
]
