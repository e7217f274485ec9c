import uuid
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from scheduler.models.jobs import Job
from scheduler.models.nodes import Node
from scheduler.models.pools import Pool
from scheduler.models.states import Cause, JobState

UNSETTLED = Q(ended_at=None) | Q(presumed_lost=True)


class DispatchState(models.TextChoices):
    ASSIGNED = "assigned", "The node has not been told"
    SENT = "sent", "The node may have it"
    RECEIVED = "received", "The node has it"


class AttemptQuerySet(models.QuerySet["Attempt"]):
    def open(self) -> Self:
        return self.filter(ended_at=None)

    def current(self) -> Self:
        return self.filter(superseded=False)

    def unsettled(self) -> Self:
        """Keep those that are open, or that their silent node may still report on."""
        return self.filter(UNSETTLED)


class Attempt(models.Model):
    """A try's part on one node. While it is open, it holds the job's resources there."""

    key = models.UUIDField(default=uuid.uuid4, unique=True, help_text="Its name on the node.")
    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    sluid = models.CharField(max_length=14, blank=True, help_text="The same for each rank.")
    try_number = models.IntegerField("try", default=1)
    superseded = models.BooleanField(default=False, help_text="By a later try.")
    rank = models.IntegerField(default=0)
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="attempts")
    node_name = models.CharField(max_length=128)
    gpus = models.JSONField("GPUs", default=list)
    external = models.BooleanField(default=False, help_text="It is the whole try, and has no node.")
    number = models.BigIntegerField(null=True, help_text="The try's id in an outside system.")
    # Set when it is superseded, since its job can then be given another pool or size.
    try_pool = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="+", db_index=False)
    try_cpus = models.IntegerField("CPUs per node", null=True)
    try_gpus = models.IntegerField("GPUs per node", null=True)

    delivery = models.CharField(
        max_length=10, choices=DispatchState, default=DispatchState.ASSIGNED
    )
    stop_cause = models.CharField(
        max_length=15, choices=Cause, blank=True, help_text="Why it was told to stop, if it was."
    )
    stop_by = models.DateTimeField(null=True, help_text="When its grace ends, once told to stop.")
    preempted_for = models.BigIntegerField(null=True, help_text="The job that took its place.")
    adjustable = models.BooleanField(
        default=False, help_text="Its supervisor takes a new time limit."
    )
    output_size = models.BigIntegerField(default=0)
    step_port = models.IntegerField(null=True, help_text="Where it takes its job's steps.")
    instructions = models.JSONField(null=True, help_text="Those that its node has yet to get.")

    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=15, choices=JobState, blank=True)
    cause = models.CharField(max_length=15, choices=Cause, blank=True, help_text="Why it ended.")
    presumed_lost = models.BooleanField(default=False, help_text="Its node may yet say otherwise.")
    exit_code = models.IntegerField(null=True)
    signal = models.IntegerField(null=True)
    detail = models.TextField(blank=True)

    objects = AttemptQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(name="attempt_open", fields=["node"], condition=Q(ended_at=None)),
            models.Index(name="attempt_unsettled", fields=["node"], condition=UNSETTLED),
            models.Index(
                name="attempt_number", fields=["number"], condition=Q(number__isnull=False)
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="attempt_once_per_try", fields=["job", "try_number", "rank"]
            ),
            models.CheckConstraint(
                name="attempt_open_on_a_node_or_ended",
                condition=(
                    Q(ended_at=None, outcome="") & (Q(node__isnull=False) | Q(external=True))
                )
                | (Q(ended_at__isnull=False) & ~Q(outcome="")),
            ),
        ]

    def __str__(self) -> str:
        return f"job {self.job_id} on {self.node_name or 'an outside system'}"

    @property
    def is_open(self) -> bool:
        return self.ended_at is None


class OutputChunk(models.Model):
    """Bytes `start` up to `end` of what an attempt printed."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="chunks", db_index=False)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(name="chunk_once", fields=["attempt", "start"])]

    def __str__(self) -> str:
        return f"bytes {self.start} to {self.end}"
