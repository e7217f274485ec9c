"""The rules that a new or changed job must meet."""

import math
import signal
from collections.abc import Container, Sequence

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError

from core.access import is_admin
from core.batches import batches
from core.errors import ItemErrors
from core.words import exact_duration
from datasets.models import Dataset
from scheduler.models import Job, Pool
from scheduler.queries import access
from scheduler.sbatch.request import may_requeue

SIZES = ("nodes", "cpus", "memory_mb", "gpus")
CONTROLS = ("preemptible", "checkpoint_signal", "warning_signal", "warning_before_s", "grace_s")
"""The fields that need a pool which controls its jobs' processes."""


def apply_defaults(job: Job, fields: Container[str] = ("memory_mb", "time_limit_s")) -> None:
    pool = job.pool
    if "memory_mb" in fields:
        job.memory_mb = job.memory_mb or pool.default_memory_mb
    if "time_limit_s" in fields:
        job.time_limit_s = job.time_limit_s or pool.default_time_limit_s or pool.max_time_limit_s
    job.labels, job.after = sorted(set(job.labels)), sorted(set(job.after))
    pool.kind.prepare_job(job)


def has_grown(before: Job, job: Job) -> bool:
    """Whether it asks for more. Its aging then restarts, or it could earn its place while small."""
    longer = (job.time_limit_s or math.inf) > (before.time_limit_s or math.inf)
    return longer or any((getattr(job, n) or 0) > (getattr(before, n) or 0) for n in SIZES)


def check_count(count: int) -> None:
    limit = settings.SHUNTER_MAX_SUBMISSION
    if not 0 < count <= limit:
        raise ValidationError(f"A submission holds from 1 to {limit:,} jobs, not {count:,}.")


def check_queued_limit(user: User, more: int) -> None:
    limit = settings.SHUNTER_MAX_QUEUED_PER_USER
    if (
        not is_admin(user)
        and (queued := Job.objects.queued().filter(owner=user).count()) + more > limit
    ):
        raise ValidationError(f"You have {queued:,} jobs queued, and the limit is {limit:,}.")


def check_may_submit(user: User, pools: Sequence[Pool]) -> None:
    if is_admin(user):
        return
    allowed = set(access.pools_open_to(user).values_list("pk", flat=True))
    for pool in pools:
        if pool.pk not in allowed:
            groups = ", ".join(group.name for group in pool.groups.all())
            raise PermissionDenied(f"Only members of {groups} may submit to {pool.name}.")


def check_datasets(jobs: Sequence[Job]) -> None:
    if missing := {job.dataset for job in jobs if job.dataset}:
        missing -= set(Dataset.objects.filter(name__in=missing).values_list("name", flat=True))
    if wrong := {n: job.dataset for n, job in enumerate(jobs) if job.dataset in missing}:
        hint = "There is no dataset called {!r}."
        raise ItemErrors({n: {"dataset": hint.format(name)} for n, name in wrong.items()})


def check_dependencies(jobs: Sequence[Job]) -> None:
    missing = {job_id for job in jobs for job_id in job.after}
    for some in list(batches(missing)):
        missing -= set(Job.objects.filter(pk__in=some).values_list("pk", flat=True))
    lacks = {n: missing.intersection(job.after) for n, job in enumerate(jobs) if missing}
    if wrong := {n: {"after": f"There is no job {min(ids)}."} for n, ids in lacks.items() if ids}:
        raise ItemErrors(wrong)


def allowed_priority(job: Job, by: User | None) -> int:
    """Return the job's priority, lowered if need be to the most that the user may ask for."""
    return job.priority if by and is_admin(by) else min(job.priority, job.pool.max_priority)


def faults(job: Job, by: User) -> dict[str, str]:
    """Return what the job's pool forbids in it, as a message for each field."""
    pool, found = job.pool, {}
    if pool.kind.runs_commands and not job.command.strip():
        found["command"] = f"Say what to run: {pool} is a {pool.executor} pool."
    if not pool.kind.runs_commands and job.command.strip():
        found["command"] = f"{pool} is a {pool.executor} pool, which runs no command."
    if not pool.kind.runs_commands and job.retries:
        found["retries"] = f"{pool} is a {pool.executor} pool, so there is nothing to run again."
    if job.image and not pool.kind.runs_images:
        found["image"] = f"{pool} is a {pool.executor} pool, which runs no image."
    if job.upload and not pool.kind.nodes_join:
        found["upload"] = f"{pool} is a {pool.executor} pool, which cannot unpack a folder."
    if job.upload and job.workdir:
        found["workdir"] = "A job with an upload runs in that. Use `cd` in its script."
    if pool.read_only:
        found["pool"] = (
            f"{pool} only shows {pool.kind.system}'s queue. Submit straight to "
            f"{pool.kind.system}, or ask an admin to open it."
        )
    if job.priority > allowed_priority(job, by):
        found["priority"] = f"The most that you may ask in {pool} is {pool.max_priority}."
    if (most := pool.max_time_limit_s) and (job.time_limit_s or 0) > most:
        found["time_limit_s"] = f"The longest in {pool} is {most} seconds ({exact_duration(most)})."
    return found | _signal_faults(job) | pool.kind.faults(job)


def _signal_faults(job: Job) -> dict[str, str]:
    pool, found = job.pool, {}
    if not pool.kind.controls_processes:
        given = (n for n in CONTROLS if getattr(job, n) or (n == "grace_s" and job.grace_s == 0))
        refusal = f"{pool} is a {pool.executor} pool, which cannot do that."
        return {name: refusal for name in given if name not in pool.kind.controls}
    if (job.grace_s or 0) > pool.max_grace_s:
        found["grace_s"] = f"The longest in {pool} is {pool.max_grace_s} seconds."
    if job.warning_before_s and not job.warning_signal:
        found["warning_signal"] = "Name the signal that should come before the limit."
    if job.warning_signal and not job.time_limit_s:
        found["time_limit_s"] = "Give a limit for the warning signal to come before."
    for name in ("warning_signal", "checkpoint_signal"):
        if getattr(job, name) in (signal.SIGKILL, signal.SIGSTOP):
            found[name] = "No program can catch that signal. USR1 is usual."
    if job.preemptible and not may_requeue(job.sbatch or {}):
        found["preemptible"] = "A preempted job is queued again, which --no-requeue forbids."
    return found
