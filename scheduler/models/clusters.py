import math
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from core.models import Run
from scheduler.models.validators import DAY_S, validate_absolute

QUEUE = "slurm"
MAX_POLL_DELAY_S = 120
REST_FACTOR = 10
"""After a poll, Slurm is left alone for this many times as long as it took to answer."""
HISTORY_OVERLAP = timedelta(minutes=10)
"""Each read of sacct takes this in again, since an ending may reach slurmdbd late."""


def _conf_field(*, unique: bool) -> "models.CharField[str, str]":
    return models.CharField(
        "slurm.conf",
        max_length=1024,
        blank=True,
        unique=unique,
        validators=[validate_absolute],
        help_text="Its path on the machine that runs Slurm's commands. Empty for the default one.",
    )


class Cluster(models.Model):
    """A Slurm cluster. It is read once for all of its pools."""

    name = models.CharField(max_length=64, blank=True, help_text="Empty until Slurm has said it.")
    conf = _conf_field(unique=True)
    version = models.CharField(max_length=32, blank=True)
    hides_jobs = models.BooleanField(default=False, help_text="By its PrivateData.")
    profile_database = models.CharField(max_length=64, blank=True)
    min_job_age_s = models.IntegerField(
        "MinJobAge", null=True, help_text="How long it lists a job that has ended. 0 is for ever."
    )
    configured_at = models.DateTimeField(null=True, help_text="When the above were last read.")
    owners = models.JSONField(default=dict, help_text="The account mapping as last applied.")

    seen_at = models.DateTimeField(null=True, help_text="When Slurm last listed its queue.")
    error = models.TextField(blank=True, help_text="Why the last poll failed.")
    failures = models.IntegerField(default=0, help_text="The polls that have failed in a row.")
    answer_s = models.FloatField(default=0, help_text="How long Slurm last took to list it all.")
    due_at = models.DateTimeField(default=timezone.now, help_text="When the next poll is due.")
    claim = models.BigIntegerField(default=0, help_text="Counts the times that it was locked.")
    claimed_until = models.DateTimeField(default=timezone.now)

    has_accounting = models.BooleanField(default=False, help_text="It has slurmdbd, for sacct.")
    accounts_gpus = models.BooleanField(default=False, help_text="By its AccountingStorageTRES.")
    history_until = models.DateTimeField(null=True, help_text="How far sacct has been read.")
    history_step_s = models.IntegerField(default=DAY_S, help_text="How far one read goes.")
    history_read_at = models.DateTimeField(null=True)
    history_error = models.TextField(blank=True, help_text="Why the last read of sacct failed.")
    history_failing_since = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(name="cluster_once", fields=["name"], condition=~Q(name=""))
        ]

    def __str__(self) -> str:
        return self.name or "Slurm"

    @property
    def profile_names(self) -> list[str]:
        """The cluster names that its jobs' samples may be stored under."""
        return list({self.name, self.profile_database} - {"", settings.SHUNTER_CLUSTER})

    @property
    def is_stale(self) -> bool:
        """Whether its queue is out of date: the last poll failed, or no worker polls it."""
        timeout = timedelta(seconds=settings.SHUNTER_SLURM_TIMEOUT_S)
        return bool(self.error) or timezone.now() > self.due_at + timeout

    @property
    def rest_s(self) -> float:
        """The least delay between two polls, which spares a slow or failing controller."""
        poll_s = settings.SHUNTER_SLURM_POLL_S
        after_failures = poll_s * 2 ** min(self.failures, 16) if self.failures else 0
        # With a longer delay, a job could end and be forgotten between two polls.
        longest = min(MAX_POLL_DELAY_S, (self.min_job_age_s or math.inf) / 2)
        return float(min(max(REST_FACTOR * self.answer_s, after_failures), longest))

    @property
    def is_slow(self) -> bool:
        """Whether it answers so slowly that it is polled less than half as often as was set."""
        return not self.error and self.rest_s > 2 * settings.SHUNTER_SLURM_POLL_S

    @property
    def is_reading_history(self) -> bool:
        """Whether sacct has more past jobs to give."""
        if not self.has_accounting or self.history_error:
            return False
        read_at, until = self.history_read_at, self.history_until
        return not (read_at and until) or read_at - until > HISTORY_OVERLAP

    @property
    def history_note(self) -> str:
        """A sentence on what its usage lacks, if anything."""
        if not self.has_accounting:
            return f"{self} has no slurmdbd, so only the jobs that polls have seen count."
        if self.history_error:
            return f"Only the jobs that polls have seen count in {self}: {self.history_error}."
        if not self.accounts_gpus and self.pools.filter(nodes__gpus__gt=0).exists():
            return (
                f"Jobs of {self} that only sacct told of count no GPUs, since its "
                "AccountingStorageTRES lacks gres/gpu."
            )
        return ""

    def history_settled_until(self, now: datetime) -> datetime:
        """Return the time before which sacct will add nothing. If it fails, it is given a day."""
        is_given_up = now - (self.history_failing_since or now) > timedelta(days=1)
        if self.configured_at and (is_given_up or not self.has_accounting):
            return now
        return self.history_until or datetime.fromtimestamp(0, UTC)

    def lacks_history(self, until: datetime) -> bool:
        """Whether sacct may have jobs of before that time which it has yet to give."""
        is_behind = self.is_reading_history or bool(self.has_accounting and self.history_error)
        return is_behind and (self.history_until is None or self.history_until < until)

    def lists_all_that_ended(self, now: datetime) -> bool:
        """Whether Slurm must still list each job that has ended since it was last read."""
        if self.seen_at is None or self.min_job_age_s is None:
            return False
        return (now - self.seen_at).total_seconds() < (self.min_job_age_s or math.inf)


class Discovery(Run):
    """Finds a cluster's partitions, nodes and topology, and makes a pool of each partition."""

    TASK, QUEUE = "scheduler.discover", QUEUE

    conf = _conf_field(unique=False)
    read_only = models.BooleanField(
        default=True, help_text="Only show Slurm's queue. Each pool's settings can change this."
    )

    class Meta:
        verbose_name_plural = "discoveries"

    def __str__(self) -> str:
        return f"Discovery {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("discovery", args=[self.pk])
