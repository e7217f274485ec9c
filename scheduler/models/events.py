from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from scheduler.models.jobs import Job, is_redacted
from scheduler.models.nodes import Node
from scheduler.models.pools import Pool
from scheduler.models.states import Cause, JobState


class EventKind(models.TextChoices):
    SUBMITTED = "submitted"
    CHANGED = "changed"
    HELD = "held"
    RELEASED = "released"
    HANDED_OVER = "handed_over"
    REFUSED = "refused"
    STARTED = "started"
    REQUEUED = "requeued"
    SIGNALLED = "signalled"
    CONNECTED = "connected"
    WARNED = "warned"
    PREEMPTING = "preempting"
    STOPPING = "stopping"
    ENDED = "ended"
    FOUND = "found"
    REPORTED_LATE = "reported_late"
    NODE_JOINED = "node_joined"
    NODE_UP = "node_up"
    NODE_DOWN = "node_down"
    NODE_CHANGED = "node_changed"
    NODE_DRAINED = "node_drained"
    NODE_RESUMED = "node_resumed"
    MAINTENANCE = "maintenance"

    def sentence(self, details: str = "") -> str:
        """Return the kind in words, with any details after it."""
        return self.label.capitalize() + (details and f": {details}")


class EventQuerySet(models.QuerySet["Event"]):
    def seen_by(self, viewer: User) -> Self:
        """Annotate `redacted`, by the rule for the event's job."""
        return self.annotate(redacted=is_redacted(viewer, "job__"))


class Event(models.Model):
    """A change of a job or a node. Every signed-in user may read it, so it quotes no command."""

    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="events")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="events", db_index=False)
    # Every job leaves several events, so these keys go without a check or index that few need.
    pool = models.ForeignKey(
        Pool, models.SET_NULL, null=True, related_name="+", db_index=False, db_constraint=False
    )
    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)

    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=15, choices=EventKind)
    from_state = models.CharField(max_length=15, choices=JobState, blank=True)
    to_state = models.CharField(max_length=15, choices=JobState, blank=True)
    cause = models.CharField(max_length=15, choices=Cause, blank=True)
    try_number = models.IntegerField("try", null=True)
    final = models.BooleanField(default=False, help_text="It is the job's final ending.")
    text = models.TextField(blank=True)
    to_announce = models.BooleanField(default=True, help_text="Its messages are yet to be made.")

    objects = EventQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(name="event_node", fields=["node"], condition=Q(node__isnull=False)),
            models.Index(name="event_pool", fields=["pool", "id"]),
            models.Index(name="event_at", fields=["at"]),
            models.Index(name="event_outbox", fields=["id"], condition=Q(to_announce=True)),
        ]

    def __str__(self) -> str:
        return self.text or EventKind(self.kind).sentence()

    @cached_property
    def redacted(self) -> bool:
        """Whether its text and author are hidden. In a private pool, only `seen_by` lifts that."""
        return bool(self.job and self.job.redacted)

    @property
    def shown_text(self) -> str:
        return EventKind(self.kind).sentence() if self.redacted else str(self)

    @property
    def shown_by(self) -> str | None:
        return self.by.username if self.by and not self.redacted else None


class MoveCount(models.Model):
    """How often a pool's jobs have made one move. Unlike events, it never expires."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+", db_index=False)
    from_state = models.CharField(max_length=15, choices=JobState)
    to_state = models.CharField(max_length=15, choices=JobState)
    cause = models.CharField(max_length=15, choices=Cause, blank=True)
    final = models.BooleanField()
    count = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="move_counted_once",
                fields=["pool", "from_state", "to_state", "cause", "final"],
            )
        ]

    def __str__(self) -> str:
        return f"{self.from_state} to {self.to_state}"
