from django.db import models
from django.db.models import Q
from django.utils import timezone

from scheduler.models.jobs import Job
from scheduler.models.pools import Pool


class KubernetesLink(models.Model):
    """How a pool's connection to its cluster stands, and which worker holds it."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="link")
    holder = models.CharField(max_length=32, blank=True)
    held_until = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(null=True, help_text="When Shunter's copy was last current.")
    error = models.TextField(blank=True, help_text="Why the cluster cannot be read.")
    version = models.CharField(max_length=64, blank=True)
    granted = models.JSONField(default=list, help_text="The permissions that it needs and has.")
    missing = models.JSONField(default=list, help_text="Those that it needs and lacks.")
    has_workflows = models.BooleanField(default=False, help_text="Argo's kind is installed.")

    def __str__(self) -> str:
        return f"Link of {self.pool}"


class KubernetesObject(models.Model):
    """The Job or Workflow that a job stands for."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="object")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=10)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    uid = models.CharField("UID", max_length=64)
    followed = models.BooleanField(default=True, help_text="There may be more to do with it.")
    unqueued = models.BooleanField(default=False, help_text="It runs without having been admitted.")

    # What was last read of one that someone else created.
    fingerprint = models.CharField(max_length=32, blank=True, help_text="Of what it asks for.")
    priority = models.IntegerField(default=0, help_text="As its annotation asks.")
    sized_by = models.TextField(blank=True)
    problem = models.TextField(blank=True, help_text="Why it cannot be admitted as it is written.")
    warnings = models.TextField(blank=True)

    stuck = models.TextField(blank=True, help_text="Why its pods cannot start.")
    stuck_since = models.DateTimeField(null=True)
    log_cursors = models.JSONField(default=dict, help_text="The last line stored, by container.")

    class Meta:
        indexes = [
            models.Index(name="object_followed", fields=["pool"], condition=Q(followed=True))
        ]
        constraints = [
            models.UniqueConstraint(
                name="object_followed_once",
                fields=["pool", "uid"],
                condition=Q(followed=True),
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"
