from django.db import models
from django.db.models import Q

from scheduler.models.clusters import Cluster
from scheduler.models.jobs import Job


class ExternalJob(models.Model):
    """A job's life in Slurm. While this exists, the job is out of the cycle's hands."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="external")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="jobs", db_index=False)
    mirrored = models.BooleanField(default=False, help_text="It was submitted straight to Slurm.")
    label = models.CharField(
        "Slurm's id", max_length=40, blank=True, help_text="Empty until Slurm is known to have it."
    )
    number = models.BigIntegerField(null=True, help_text="A task has its own once it has started.")
    account = models.CharField("Unix account", max_length=64, blank=True)
    priority = models.BigIntegerField(null=True)
    hosts = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=16, blank=True, help_text="Of what its job shows.")
    gone_at = models.DateTimeField(null=True, help_text="Since when Slurm has not listed it.")

    held = models.BooleanField(default=False, help_text="What Shunter last told Slurm.")
    refused = models.BooleanField(default=False)
    due_at = models.DateTimeField(
        null=True, help_text="When it is offered again if refused, or given up if unconfirmed."
    )

    class Meta:
        indexes = [
            models.Index(name="slurm_job_listed", fields=["cluster", "gone_at"]),
            models.Index(name="slurm_job_label", fields=["label"]),
        ]
        constraints = [
            models.UniqueConstraint(
                name="slurm_job_once",
                fields=["cluster", "label"],
                condition=Q(gone_at=None) & ~Q(label=""),
            )
        ]

    def __str__(self) -> str:
        return f"{self.cluster} {self.label}".rstrip()
