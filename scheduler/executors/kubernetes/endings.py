"""How a Job or a Workflow ended, as its job's ending."""

from collections.abc import Sequence

from django.utils import timezone

from scheduler.executors.kubernetes.formats.objects import Exit, Outcome, Pod
from scheduler.models import Cause, JobState
from scheduler.services.lifecycle import Ending


def of(outcome: Outcome, pods: Sequence[Pod]) -> Ending:
    now = timezone.now()
    if outcome.has_succeeded:
        return Ending(JobState.SUCCEEDED, Cause.EXITED, now, 0)
    if outcome.is_past_deadline:
        return Ending(JobState.TIMEOUT, Cause.TIME_LIMIT, now, detail=outcome.message)
    failure = _last_failure(pods)
    if failure.reason == "OOMKilled":
        return Ending(
            JobState.OUT_OF_MEMORY, Cause.OUT_OF_MEMORY, now, failure.code, None, "OOMKilled"
        )
    cause = Cause.EXTERNAL if failure.code is None and failure.reason else Cause.EXITED
    return Ending(
        JobState.FAILED, cause, now, failure.code, None, failure.message or outcome.message
    )


def _last_failure(pods: Sequence[Pod]) -> Exit:
    """Pods that were deleted because another failed are not to blame."""
    failures = [(not pod.is_deleted, pod.failure) for pod in pods if pod.failure]
    none = False, Exit("", None, "", "")
    return max(failures, key=lambda each: (each[0], each[1].at), default=none)[1]
