from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from scheduler.models.jobs import Job
from scheduler.models.nodes import Node


class EventKind(models.TextChoices):
    SUBMITTED = "submitted"
    CHANGED = "changed"
    HELD = "held"
    RELEASED = "released"
    HANDED_OVER = "handed_over"
    REFUSED = "refused"
    STARTED = "started"
    REQUEUED = "requeued"
    STOPPING = "stopping"
    ENDED = "ended"
    FOUND = "found"
    NODE_JOINED = "node_joined"
    NODE_UP = "node_up"
    NODE_DOWN = "node_down"
    NODE_CHANGED = "node_changed"
    NODE_DRAINED = "node_drained"
    NODE_RESUMED = "node_resumed"


class Event(models.Model):
    """A change of a job or a node. Every signed-in user may read it, so it quotes no command."""

    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="events")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="events")
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=15, choices=EventKind)
    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    text = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text or self.get_kind_display()
