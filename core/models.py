from typing import ClassVar

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class Token(models.Model):
    """Lets a program use the API as its user."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, help_text="Where it is used, such as “laptop”.")
    read_only = models.BooleanField(default=False, help_text="It can change and submit nothing.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    ending = models.CharField(max_length=4, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.name} (…{self.ending})"


class Pulse(models.Model):
    """The heartbeat of a server process, which has been unbroken from `since` to `last`."""

    name = models.CharField(max_length=100, primary_key=True)
    since = models.DateTimeField()
    last = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class SentForm(models.Model):
    """A form that a browser has sent, so that its repeat does nothing. See repeats.py."""

    key = models.CharField(max_length=64, primary_key=True)
    result = models.TextField(blank=True, help_text="Where it led. Empty while it is handled.")
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.result


class RunState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Run(models.Model):
    """Work that a background worker does, with progress. See services/runs.py."""

    TASK: ClassVar[str]
    QUEUE: ClassVar[str] = "background"
    UNFINISHED = (RunState.QUEUED, RunState.RUNNING)

    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    state = models.CharField(
        max_length=10, choices=RunState, default=RunState.QUEUED, db_index=True
    )
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    result = models.JSONField(null=True)
    error = models.TextField(blank=True)
    tries = models.IntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(default=timezone.now, help_text="Its last sign of life.")

    class Meta:
        abstract = True

    @property
    def queue(self) -> str:
        return self.QUEUE

    @property
    def is_unfinished(self) -> bool:
        return self.state in self.UNFINISHED
