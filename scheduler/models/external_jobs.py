from django.db import models
from django.db.models import Q

from scheduler.models.clusters import Cluster
from scheduler.models.jobs import Job
from scheduler.models.pools import Pool


class ExternalJob(models.Model):
    """A job's record in an outside system. While this exists, cycles leave the job alone."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="external")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="jobs", db_index=False)
    mirrored = models.BooleanField(default=False, help_text="It was submitted straight there.")
    label = models.CharField(
        "its id there", max_length=40, blank=True, help_text="Empty until the hand-over is sure."
    )
    number = models.BigIntegerField(null=True, help_text="A task has its own once it has started.")
    account = models.CharField("Unix account", max_length=64, blank=True)
    priority = models.BigIntegerField(null=True)
    hosts = models.TextField(blank=True)
    suspended = models.BooleanField(default=False, help_text="It has started, and is paused there.")
    fingerprint = models.CharField(max_length=16, blank=True, help_text="Of what its job shows.")
    gone_at = models.DateTimeField(null=True, help_text="Since when it has not been listed.")

    held = models.BooleanField(default=False, help_text="What Shunter last asked for.")
    refused = models.BooleanField(default=False)
    due_at = models.DateTimeField(
        null=True, help_text="When it is offered again if refused, or given up if unconfirmed."
    )

    class Meta:
        indexes = [
            models.Index(name="external_job_listed", fields=["cluster", "gone_at"]),
            models.Index(name="external_job_label", fields=["label"]),
        ]
        constraints = [
            models.UniqueConstraint(
                name="external_job_once",
                fields=["cluster", "label"],
                condition=Q(gone_at=None) & ~Q(label=""),
            )
        ]

    def __str__(self) -> str:
        return f"{self.cluster} {self.label}".rstrip()


class ExternalTry(models.Model):
    """A try that is over, as an outside system's accounting has it, or else as polls saw it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="external_tries", db_index=False)
    pool = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="+", db_index=False)
    from_polls = models.BooleanField(default=False)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    hosts = models.TextField()
    cpus = models.BigIntegerField("CPUs", help_text="On all of its nodes together.")
    gpus = models.BigIntegerField("GPUs")
    suspended_s = models.FloatField(default=0)
    cpu_time_s = models.FloatField("CPU time (seconds)", null=True)

    class Meta:
        verbose_name_plural = "external tries"
        constraints = [
            models.UniqueConstraint(name="external_try_once", fields=["job", "started_at"])
        ]

    def __str__(self) -> str:
        return f"job {self.job_id} on {self.hosts}"
