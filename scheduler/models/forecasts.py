"""What the engine found by looking ahead. All but replays and first forecasts can be made again."""

from django.db import models
from django.urls import reverse

from core.models import Run
from scheduler.models.jobs import Job
from scheduler.models.pools import Pool

QUEUE = "forecasts"


class Computed(models.Model):
    """When something was worked out, and from which state."""

    made_at = models.DateTimeField(null=True)
    took_s = models.FloatField(default=0)
    last_event = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class Forecast(Computed):
    """When each job near the front of a pool's queue is expected to start."""

    pool = models.OneToOneField(Pool, models.CASCADE, related_name="forecast")
    starts = models.JSONField(default=dict, help_text="By job id, in seconds since the epoch.")
    notes = models.JSONField(default=dict, help_text="Why each of the others has none.")
    is_cut = models.BooleanField(default=False, help_text="The queue was too long to take whole.")

    def __str__(self) -> str:
        return f"Forecast for {self.pool}"


class LikelyForecast(Computed):
    """When each job at the front of a pool's queue is likely to start, going by past run times."""

    pool = models.OneToOneField(Pool, models.CASCADE, related_name="+")
    starts = models.JSONField(default=dict, help_text="Early, likely and late, by job id.")
    has_history = models.BooleanField(default=False, help_text="Enough jobs have ended.")

    def __str__(self) -> str:
        return f"Likely starts in {self.pool}"


class FirstForecast(models.Model):
    """The first likely start that a job got. Its waits are seconds from `made_at`."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="first_forecast")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="first_forecasts", db_index=False)
    made_at = models.DateTimeField()
    expected_s = models.FloatField(null=True, help_text="If every job ran to its limit.")
    drawn = models.JSONField(help_text="Early, likely and late, as simulated.")
    given = models.JSONField(help_text="The same, calibrated.")

    class Meta:
        indexes = [models.Index(name="first_forecast_latest", fields=["pool", "job"])]

    def __str__(self) -> str:
        return f"First forecast for job {self.job_id}"


class JobForecast(Computed, Run):
    """When a job would start, and what would start it sooner. A preview has only a draft."""

    TASK, QUEUE = "scheduler.look_ahead", QUEUE

    job = models.OneToOneField(Job, models.CASCADE, null=True, related_name="+")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    draft = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"Forecast for job {self.job_id}" if self.job_id else f"Preview {self.pk}"

    @property
    def queue(self) -> str:
        return self.pool.kind.task_queue or self.QUEUE


class QuotaChange(models.TextChoices):
    HALVED = "halved", "Quotas halved"
    DOUBLED = "doubled", "Quotas doubled"
    NONE = "none", "No quotas"


class PreemptionChange(models.TextChoices):
    OFF = "off", "No preemption"
    ON = "on", "Preemption of volunteers"
    ALL = "all", "Preemption of any job"


class Replay(Run):
    """A pool's history, or a trace, run under several policies or with changes to the pool."""

    TASK, QUEUE = "scheduler.replay", "benchmarks"

    name = models.CharField(max_length=200, help_text="Of the pool, or of the trace's file.")
    pool = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="+")
    days = models.IntegerField(null=True)
    trace = models.BinaryField(null=True, help_text="As it was uploaded.")
    policies = models.JSONField()
    node = models.CharField(max_length=128, blank=True, help_text="The one that others are like.")
    more_nodes = models.JSONField(default=list, help_text="Below zero, fewer.")
    quotas = models.JSONField(default=list)
    preemption = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Replay {self.pk} of {self.name}"

    def get_absolute_url(self) -> str:
        return reverse("replay", args=[self.pk])

    @property
    def has_changes(self) -> bool:
        return bool(self.more_nodes or self.quotas or self.preemption)
