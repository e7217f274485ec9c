from scheduler.models.arrays import JobArray
from scheduler.models.attempts import Attempt, DispatchState, OutputChunk
from scheduler.models.changes import PoolChange, Wakeup
from scheduler.models.clusters import Cluster, Discovery
from scheduler.models.events import Event, EventKind, MoveCount
from scheduler.models.external_jobs import ExternalJob, ExternalTry
from scheduler.models.forecasts import FirstForecast, Forecast, JobForecast, LikelyForecast, Replay
from scheduler.models.jobs import Job
from scheduler.models.kubernetes import KubernetesLink, KubernetesObject
from scheduler.models.limits import Quota, Share
from scheduler.models.maintenance import MaintenanceWindow
from scheduler.models.nodes import Confinement, JoinToken, Node, NodeState
from scheduler.models.pools import Policy, Pool
from scheduler.models.reasons import Reason
from scheduler.models.scripts import Script
from scheduler.models.states import ACTIVE, Cause, JobState, Launch, Outcome
from scheduler.models.submissions import Submission
from scheduler.models.unix_accounts import UnixAccount
from scheduler.models.uploads import Upload
from scheduler.models.usage import PoolHour, UsageRecord, UsageTotal

__all__ = [
    "ACTIVE",
    "Attempt",
    "Cause",
    "Cluster",
    "Confinement",
    "Discovery",
    "DispatchState",
    "Event",
    "EventKind",
    "ExternalJob",
    "ExternalTry",
    "FirstForecast",
    "Forecast",
    "Job",
    "JobArray",
    "JobForecast",
    "JobState",
    "JoinToken",
    "KubernetesLink",
    "KubernetesObject",
    "Launch",
    "LikelyForecast",
    "MaintenanceWindow",
    "MoveCount",
    "Node",
    "NodeState",
    "Outcome",
    "OutputChunk",
    "Policy",
    "Pool",
    "PoolChange",
    "PoolHour",
    "Quota",
    "Reason",
    "Replay",
    "Script",
    "Share",
    "Submission",
    "UnixAccount",
    "Upload",
    "UsageRecord",
    "UsageTotal",
    "Wakeup",
]
