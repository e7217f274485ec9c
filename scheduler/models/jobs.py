import copy
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.db.models import Case, F, Q, When
from django.urls import reverse
from django.utils import timezone

from core.access import is_admin
from core.batches import batches
from core.validators import between
from scheduler.models.arrays import JobArray
from scheduler.models.hostlists import expand_hostlist
from scheduler.models.pools import PRIORITY_BOUNDS, Pool
from scheduler.models.queue_order import queue_order
from scheduler.models.reasons import Reason
from scheduler.models.scripts import CommandField, EnvField, Script
from scheduler.models.states import ACTIVE, Cause, JobState, Launch, Outcome
from scheduler.models.validators import (
    DAY_S,
    MAX_GPUS,
    TEN_YEARS_S,
    validate_absolute,
    validate_environment,
    validate_hostlist,
    validate_image,
    validate_labels,
    validate_link,
    validate_mail_type,
    validate_one_line,
    validate_pairs,
    validate_rlimits,
    validate_sbatch,
)

if TYPE_CHECKING:
    from scheduler.models.attempts import Attempt
    from scheduler.models.external_jobs import ExternalJob
    from scheduler.models.kubernetes import KubernetesObject

SIGNALS = between(1, 64)


class Place(NamedTuple):
    """A node on which an outside system has put a job. Its GPUs there are not known."""

    node_name: str
    gpus: tuple[int, ...] = ()


def usual_retry_on() -> list[str]:
    """Return the default of `Job.retry_on`. A released migration imports it by this name."""
    return [JobState.FAILED.value, JobState.LOST.value]


def is_redacted(viewer: User, path: str = "") -> Case:
    """Return the SQL for whether a private pool hides a job's name and owner from the viewer.

    `path` leads from another model to its job, as `job__` does.
    """
    private = Pool.objects.filter(private=True).values_list("pk", flat=True)
    in_private_pool = Q(**{f"{path}pool__in": [] if is_admin(viewer) else list(private)})
    return Case(When(in_private_pool & ~Q(**{f"{path}owner": viewer}), True), default=False)


NOT_DESCRIBED = (
    *(f"reason__{name}" for name in Reason.LONG_FIELDS),
    *(f"owner__{name}" for name in ("password", "last_login", "date_joined")),
)
NOT_LISTED = (
    *("command", "env", "workdir", "umask", "rlimits", "sbatch", "labels", "nodelist", "exclude"),
    *("after", "conditions", "retry_on", "edited_at", "renewed_at", "not_before"),
    *("link", "metadata", "promise", "node_rules", "mail_type", "upload"),
    *("pool__cycled_at", "pool__due_at", "reason__figures"),
)


class JobQuerySet(models.QuerySet["Job"]):
    def queued(self) -> Self:
        return self.filter(state=JobState.QUEUED)

    def running(self) -> Self:
        return self.filter(state=JobState.RUNNING)

    def active(self) -> Self:
        return self.filter(state__in=ACTIVE)

    def provisionally_lost(self) -> Self:
        return self.filter(state=JobState.LOST, final=False)

    def in_line(self) -> Self:
        """Keep the queued jobs that have a place in the queue, and are not set aside."""
        return self.queued().filter(reason__in_line=True)

    def in_queue_order(self, pool: Pool) -> Self:
        return self.order_by(*queue_order(pool))

    def in_display_order(self, pool: Pool | None) -> Self:
        """Sort running jobs first, then the queue in its order, then the jobs set aside."""
        in_line = F("reason__in_line").desc(nulls_first=True)
        return self.order_by("-state", in_line, *queue_order(pool or Pool()))

    def seen_by(self, viewer: User) -> Self:
        """Annotate `redacted`, which whatever searches or sorts by name or owner must heed."""
        return self.annotate(redacted=is_redacted(viewer))

    def described(self) -> Self:
        """Load all that is shown beside a job, except the long lists of blockers."""
        return self.select_related("pool", "owner", "reason", "external").defer(*NOT_DESCRIBED)

    def in_order_of(self, ids: Sequence[int]) -> list["Job"]:
        found = {job.pk: job for batch in batches(ids) for job in self.filter(pk__in=batch)}
        return [found[pk] for pk in ids if pk in found]

    def listed(self) -> Self:
        """Load what a row of a table shows."""
        return self.described().defer(*NOT_LISTED)


class Job(models.Model):
    """A script to run or, in a pool that runs no commands, a request to hold resources."""

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="jobs")
    # None for a job that was mirrored from an outside system, whose account maps to no user.
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="jobs")
    name = models.CharField(max_length=200, blank=True, validators=[validate_one_line])
    command = CommandField(blank=True, help_text="A script, run by its shebang or else bash.")
    image = models.CharField(
        max_length=500,
        blank=True,
        validators=[validate_image],
        help_text="In a Kubernetes pool, the container's image.",
    )
    workdir = models.CharField(
        "working folder",
        max_length=4095,
        blank=True,
        validators=[validate_absolute],
        help_text="On the node. By default, the account's home.",
    )
    upload = models.CharField(
        max_length=64, blank=True, help_text="The uploaded folder that it runs in, if any."
    )
    env = EnvField("environment", default=dict, blank=True, validators=[validate_environment])
    script = models.ForeignKey(
        Script, models.PROTECT, null=True, editable=False, related_name="+", db_index=False
    )
    launch = models.CharField(max_length=10, choices=Launch, default=Launch.EACH_NODE)
    umask = models.IntegerField(null=True, blank=True, validators=between(0, 0o777))
    rlimits = models.JSONField(
        "resource limits", null=True, blank=True, validators=[validate_rlimits]
    )
    sbatch = models.JSONField(
        "sbatch options",
        null=True,
        blank=True,
        validators=[validate_sbatch],
        help_text="With these, even none, the script is read and run as Slurm's sbatch would.",
    )

    priority = models.IntegerField(
        default=0, validators=PRIORITY_BOUNDS, help_text="Higher goes first. Only 0 ages."
    )
    nodes = models.IntegerField(default=1, validators=between(1))
    cpus = models.IntegerField("CPUs per node", default=1, validators=between(1))
    memory_mb = models.IntegerField(
        "memory (MB)",
        null=True,
        blank=True,
        validators=between(1),
        help_text="Per node. It is killed above this.",
    )
    gpus = models.IntegerField("GPUs per node", default=0, validators=between(0, MAX_GPUS))
    labels = models.JSONField(
        default=list, blank=True, validators=[validate_labels], help_text="Its nodes have them all."
    )
    nodelist = models.TextField(
        "only on", blank=True, validators=[validate_hostlist], help_text="Nodes, as n[1-4]."
    )
    exclude = models.TextField(
        "never on", blank=True, validators=[validate_hostlist], help_text="Nodes, as n[1-4]."
    )
    node_rules = models.JSONField(
        null=True, editable=False, help_text="Its pods' selectors, affinity and tolerations."
    )
    exclusive = models.BooleanField(default=False, help_text="It has its nodes to itself.")
    time_limit_s = models.IntegerField(
        "time limit (seconds)", null=True, blank=True, validators=between(1, TEN_YEARS_S)
    )
    warning_signal = models.IntegerField(
        null=True, blank=True, validators=SIGNALS, help_text="Sent ahead of its time limit."
    )
    warning_before_s = models.IntegerField(
        "warning (seconds before the limit)",
        null=True,
        blank=True,
        validators=between(1, TEN_YEARS_S),
        help_text="By default, 60.",
    )
    grace_s = models.IntegerField(
        "grace (seconds)",
        null=True,
        blank=True,
        validators=between(0, DAY_S),
        help_text="From SIGTERM to SIGKILL, at its limit or when it is cancelled.",
    )
    preemptible = models.BooleanField(
        default=False, help_text="A job of higher priority may send it back to the queue."
    )
    checkpoint_signal = models.IntegerField(
        null=True,
        blank=True,
        validators=SIGNALS,
        help_text="Sent in place of SIGTERM when it must go back to the queue.",
    )
    mail_type = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_mail_type],
        help_text="When to mail its owner, as END,FAIL. By default, as they have chosen.",
    )
    link = models.CharField(
        max_length=2000, blank=True, validators=[validate_link], help_text="To its pipeline's run."
    )
    metadata = models.JSONField(
        null=True, blank=True, validators=[validate_pairs], help_text="A few keys, each with text."
    )
    # By name, so that a job's history outlives the dataset.
    dataset = models.CharField(
        max_length=64, blank=True, help_text="It waits until this has passed a check."
    )
    profile_interval_s = models.IntegerField(
        "sample every (seconds)",
        null=True,
        blank=True,
        default=1,
        validators=between(1, 3600),
        help_text="Without one, it is not profiled.",
    )
    not_before = models.DateTimeField(null=True, blank=True)
    after = models.JSONField(default=list, blank=True, help_text="The ids of jobs to wait for.")
    after_outcome = models.CharField(
        "they must", max_length=10, choices=Outcome, default=Outcome.SUCCESS
    )
    conditions = models.JSONField(
        null=True, blank=True, help_text="What each of those must do, where that differs."
    )
    rerun = models.BigIntegerField(
        null=True, blank=True, editable=False, help_text="The job that it was resubmitted as."
    )
    retries = models.IntegerField(
        default=0, validators=between(0, 100), help_text="More tries, after it fails or is lost."
    )
    retry_on = models.JSONField(default=usual_retry_on, blank=True)
    array = models.ForeignKey(
        JobArray, models.PROTECT, null=True, related_name="jobs", db_index=False
    )
    array_index = models.IntegerField(null=True)

    try_number = models.IntegerField("try", default=1)
    state = models.CharField(max_length=15, choices=JobState, default=JobState.QUEUED)
    final = models.BooleanField(default=False, help_text="It has ended, and that cannot change.")
    cause = models.CharField(max_length=15, choices=Cause, blank=True, help_text="Why it stopped.")
    usage_pending = models.BooleanField(
        default=False, editable=False, help_text="It has run, and its usage is yet to be stored."
    )
    held = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)
    promise = models.JSONField(
        null=True, editable=False, help_text="Where it starts once those in its way have stopped."
    )
    expected_s = models.IntegerField(
        null=True, editable=False, help_text="Its expected run time, where short jobs go first."
    )
    effective_priority = models.IntegerField(default=0, help_text="As of the last cycle.")
    # Only unused reasons are deleted, and the database's own constraint makes sure of it.
    reason = models.ForeignKey(
        Reason, models.DO_NOTHING, null=True, related_name="jobs", db_index=False
    )

    submitted_at = models.DateTimeField(default=timezone.now)
    queued_since = models.DateTimeField(
        default=timezone.now,
        help_text="It ages from here: its submission, or its last enlargement.",
    )
    edited_at = models.DateTimeField(null=True, help_text="Older forecasts no longer hold for it.")
    renewed_at = models.DateTimeField(null=True, help_text="Its holder's last sign of life.")
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    exit_code = models.IntegerField(null=True, help_text="128 + N if signal N ended it.")
    signal = models.IntegerField(null=True)
    detail = models.TextField(blank=True, help_text="More on how it ended.")

    objects = JobQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                name="job_line",
                fields=["pool", "state", "-effective_priority", "queued_since", "id"],
            ),
            models.Index(name="job_reason", fields=["reason"], condition=Q(reason__isnull=False)),
            models.Index(name="job_array", fields=["array"], condition=Q(array__isnull=False)),
            models.Index(name="job_script", fields=["script"], condition=Q(script__isnull=False)),
            models.Index(name="job_state", fields=["state", "id"]),
            models.Index(
                name="job_finished", fields=["finished_at"], condition=Q(finished_at__isnull=False)
            ),
            models.Index(
                name="job_usage_pending",
                fields=["pool", "finished_at"],
                condition=Q(usage_pending=True),
            ),
            models.Index(name="job_owner_state", fields=["owner", "state"]),
            models.Index(name="job_by_name", fields=["name", "id"]),
            models.Index(name="job_by_priority", fields=["-effective_priority", "id"]),
            models.Index(name="job_by_cpus", fields=["-cpus", "id"]),
            models.Index(name="job_by_submission", fields=["submitted_at", "id"]),
        ]
        constraints = [
            models.CheckConstraint(name="job_state_known", condition=Q(state__in=JobState.values)),
            models.CheckConstraint(
                name="job_asks_for_something", condition=Q(nodes__gte=1, cpus__gte=1, gpus__gte=0)
            ),
            models.CheckConstraint(
                name="job_waits_only_while_queued",
                condition=Q(state=JobState.QUEUED) | Q(reason=None, held=False),
            ),
            models.CheckConstraint(
                name="job_running_has_started",
                condition=~Q(state=JobState.RUNNING) | Q(started_at__isnull=False),
            ),
            models.CheckConstraint(
                name="job_finished_when_ended",
                condition=Q(state__in=ACTIVE, finished_at=None)
                | (~Q(state__in=ACTIVE) & Q(finished_at__isnull=False)),
            ),
            models.CheckConstraint(
                name="job_final_when_ended", condition=Q(final=False) | ~Q(state__in=ACTIVE)
            ),
        ]

    def __str__(self) -> str:
        index = "" if self.array_index is None else f"[{self.array_index}]"
        return f"#{self.pk} {self.shown_name}{index}".rstrip()

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @cached_property
    def redacted(self) -> bool:
        """Whether its name and owner are hidden. In a private pool, only `seen_by` lifts that."""
        return self.pool.private

    @property
    def shown_name(self) -> str:
        return "" if self.redacted else self.name

    @property
    def shown_owner(self) -> str:
        if self.redacted:
            return "anonymous"
        if self.owner:
            return self.owner.username
        return self.external.account if self.external_job else "no owner"

    @property
    def shown_reason(self) -> Reason | None:
        """Its reason, less an outside system's refusal if redacted: that may name the user."""
        if self.redacted and self.reason and self.reason.code == "refused":
            reason = copy.copy(self.reason)
            reason.message = f"{reason.scheduler} refused it"
            return reason
        return self.reason

    @property
    def external_job(self) -> "ExternalJob | None":
        """Its record in an outside system, read only in a pool that can have one."""
        return None if self.pool.kind.places_jobs else getattr(self, "external", None)

    @property
    def is_mirrored(self) -> bool:
        return bool(self.external_job and self.external_job.mirrored)

    @property
    def is_adopted(self) -> bool:
        """Whether it stands for an object that someone else created in a cluster."""
        return self.pool.kind.runs_images and not self.image

    @property
    def kubernetes_object(self) -> "KubernetesObject | None":
        """Its Job or Workflow, read only in a pool that can have one."""
        return getattr(self, "object", None) if self.pool.kind.runs_images else None

    @property
    def is_suspended(self) -> bool:
        """Whether an outside system has paused it. Its state is still `running`."""
        return bool(self.is_running and self.external_job and self.external_job.suspended)

    def get_state_display(self) -> str:  # type: ignore[no-redef]
        return "Suspended" if self.is_suspended else JobState(self.state).label

    @property
    def runs_once(self) -> bool:
        return self.launch == Launch.ONCE

    @property
    def is_sbatch_job(self) -> bool:
        """Whether it gets Slurm's variables and commands."""
        return self.sbatch is not None or self.runs_once

    @property
    def is_queued(self) -> bool:
        return self.state == JobState.QUEUED

    @property
    def is_running(self) -> bool:
        return self.state == JobState.RUNNING

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    @property
    def latest_end(self) -> datetime | None:
        if self.started_at and self.time_limit_s and not self.is_suspended:
            return self.started_at + timedelta(seconds=self.time_limit_s)
        return None

    @property
    def guarded_at(self) -> datetime | None:
        """When shorter jobs may no longer pass it, where they go first."""
        if self.is_queued and self.pool.is_short_first:
            return self.queued_since + timedelta(seconds=self.pool.guard_s)
        return None

    @property
    def placement(self) -> Sequence["Attempt | Place"]:
        if self.external_job:
            return (
                list(map(Place, expand_hostlist(self.external_job.hosts)))
                if self.started_at
                else []
            )
        return [a for a in self.attempts.all() if not a.superseded] if self.started_at else []

    @property
    def final_by(self) -> datetime | None:
        """When a loss that is still provisional becomes final, unless the job is found first."""
        if self.final or not self.finished_at:
            return None
        return self.finished_at + timedelta(seconds=settings.SHUNTER_LOST_FINAL_S)
