"""The states that a job can be in, and the causes for which it stops."""

from django.db import models


class JobState(models.TextChoices):
    QUEUED = "queued", "Queued"
    RUNNING = "running", "Running"
    SUCCEEDED = "succeeded", "Succeeded"
    FAILED = "failed", "Failed"
    CANCELLED = "cancelled", "Cancelled"
    TIMEOUT = "timeout", "Timed out"
    OUT_OF_MEMORY = "out_of_memory", "Out of memory"
    LOST = "lost", "Lost"


ACTIVE = (JobState.QUEUED, JobState.RUNNING)
RETRYABLE = (JobState.FAILED, JobState.LOST, JobState.TIMEOUT, JobState.OUT_OF_MEMORY)


class Cause(models.TextChoices):
    """Why a job, or its part on one node, stopped. It is stored by whoever stops it."""

    EXITED = "exited", "Its script exited"
    START_FAILED = "start_failed", "It could not start"
    RETURNED = "returned", "Its holder gave it back"
    CANCELLED = "cancelled", "Someone cancelled it"
    RESUBMITTED = "resubmitted", "Its owner resubmitted it"
    TIME_LIMIT = "time_limit", "It reached its time limit"
    OUT_OF_MEMORY = "out_of_memory", "It ran out of memory"
    NOT_RENEWED = "not_renewed", "Its holder did not renew it"
    NODE_SILENT = "node_silent", "Its node fell silent"
    PROCESS_LOST = "process_lost", "Its node lost track of it"
    PEER_FAILED = "peer_failed", "Its part on another node failed"
    SCRIPT_ENDED = "script_ended", "Its script ended on the first node"
    REQUEUED = "requeued", "Someone requeued it"
    PREEMPTED = "preempted", "It was preempted"
    MAINTENANCE = "maintenance", "It made way for maintenance"
    NODE_UNHEALTHY = "node_unhealthy", "Its node failed a health check"
    STUCK = "stuck", "Its pods could not start"
    SUPERSEDED = "superseded", "A later try took its place"
    EXTERNAL = "external", "It was stopped from outside Shunter"
    UNLISTED = "unlisted", "The system that had it does not list it"


EVICTION_CAUSES = (Cause.PREEMPTED, Cause.MAINTENANCE)
"""A job that is stopped for one of these has the pool's time to save its work."""
REQUEUING = (Cause.REQUEUED, Cause.STUCK, *EVICTION_CAUSES)
"""A job that is stopped for one of these goes back to the queue, and uses up no retry."""


class Outcome(models.TextChoices):
    """How the jobs that a job comes after must end."""

    SUCCESS = "success", "Succeed"
    FAILURE = "failure", "Fail"
    ANY = "any", "End in any way"

    def is_met_by(self, ending: str) -> bool:
        return self == Outcome.ANY or (ending == JobState.SUCCEEDED) == (self == Outcome.SUCCESS)


class Launch(models.TextChoices):
    """Where the script of a job with several nodes runs."""

    EACH_NODE = "each_node", "On each node"
    ONCE = "once", "Once, on the first node"
