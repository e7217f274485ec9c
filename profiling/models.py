from datetime import datetime
from functools import cached_property
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.urls import reverse
from django.utils import timezone

from core.access import is_admin
from core.models import Run
from profiling import ceilings
from profiling.series import advice, completeness
from profiling.series.completeness import SETTLED_AFTER_S, Completeness, Figures, RunFacts
from profiling.series.lines import CLUSTER
from profiling.series.schema import JobKey, step_order

NODE_BUFFER_FULL = "its node had no room for more waiting samples; the next one covers their time."

validate_cluster = RegexValidator(
    rf"^{CLUSTER.pattern}\Z", "A cluster's name has at most 64 letters, digits, '.', '_' and '-'."
)


class UsageFields(models.Model):
    """The columns that store a `series.summary.ResourceUsage`."""

    first_sample = models.BigIntegerField(null=True, help_text="In seconds since 1970.")
    last_sample = models.BigIntegerField(null=True)
    samples = models.BigIntegerField(default=0, help_text="Of RSS.")
    tasks = models.IntegerField(default=0)
    peak_rss_kib = models.BigIntegerField(null=True, help_text="Of any one task.")
    peak_total_rss_kib = models.BigIntegerField(null=True, help_text="Of all tasks at one moment.")
    peak_memory_kib = models.BigIntegerField(
        null=True, help_text="Shared pages once, no file pages, spikes between samples included."
    )
    peak_mapped_kib = models.BigIntegerField(null=True, help_text="Files that one task had mapped.")
    peak_cpu_percent = models.FloatField(null=True, help_text="Of any one task. 100 is one core.")
    peak_gpu_memory_mib = models.BigIntegerField(null=True, help_text="Of any one task.")
    cpu_time_s = models.FloatField(default=0)
    read_mib = models.FloatField(default=0)
    write_mib = models.FloatField(default=0)

    class Meta:
        abstract = True

    @property
    def span_s(self) -> int:
        return (self.last_sample or 0) - (self.first_sample or 0) + 1


class ProfileRunQuerySet(models.QuerySet["ProfileRun"]):
    def of_jobs(self, job_ids: Any) -> Self:
        """Select the runs of these scheduler jobs on any cluster, newest first."""
        own = Q(cluster=settings.SHUNTER_CLUSTER, job__in=job_ids)
        return self.filter(own | Q(scheduled_as__in=job_ids)).order_by("-id")

    def seen_by(self, viewer: User) -> Self:
        """Annotate the name and user that the viewer may see: none for others' private runs."""
        hidden = Q(private=True) & ~Q(owner=viewer)
        if is_admin(viewer) or not ProfileRun.objects.filter(private=True).exists():
            hidden = Q(pk__in=[])  # Django leaves this out, and the indexes can do their work.
        shown = {f"shown_{n}": Case(When(hidden, Value("")), default=n) for n in ("name", "user")}
        return self.annotate(**shown).alias(redacted=Case(When(hidden, True), default=False))

    def with_steps_and_gaps(self) -> Self:
        return self.prefetch_related("steps", "gaps").with_completeness()

    def with_completeness(self) -> Self:
        """Annotate what `completeness` needs, which each run would otherwise query for."""
        lost = Gap.objects.filter(run=OuterRef("pk")).exclude(cause=NODE_BUFFER_FULL)
        new = Arrival.objects.filter(run=OuterRef("pk"))
        return self.annotate(has_new_samples=Exists(new), has_lost_samples=Exists(lost))


class ProfileRun(UsageFields):
    """What one job used. It keeps its own copy of the job's owner, request and outcome."""

    cluster = models.CharField(max_length=64)
    job = models.BigIntegerField()
    sluid = models.CharField(max_length=128, blank=True)
    name = models.CharField(max_length=200, blank=True)
    user = models.CharField(max_length=150, blank=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    private = models.BooleanField(default=False, help_text="Anonymous to all but owner and admins.")
    scheduled_as = models.BigIntegerField(null=True, help_text="Shunter's id for Slurm's job.")

    nodes = models.IntegerField(default=1)
    cpus = models.IntegerField("CPUs", null=True, help_text="Per node. Null if it is not known.")
    memory_mb = models.IntegerField("memory (MB)", null=True)
    gpus = models.IntegerField("GPUs", default=0)
    time_limit_s = models.IntegerField(null=True)
    outcome = models.CharField(max_length=15, blank=True, help_text="The job's state, if known.")
    started_at = models.DateTimeField(help_text="Or else the time of its first sample.")
    finished_at = models.DateTimeField(null=True)
    tries = models.IntegerField(default=1, help_text="Its figures are of all of them.")
    earlier_tries_s = models.FloatField(default=0, help_text="Time run before `started_at`.")
    mix_sign = models.CharField(max_length=15, blank=True, help_text="Why it may be several jobs.")

    covered_s = models.FloatField(default=0, help_text="Time watched, summed over its nodes.")
    mean_gpu_percent = models.FloatField(null=True, help_text="Summed over its GPUs.")
    signs = models.JSONField(default=dict)
    cpu_efficiency = models.FloatField(
        null=True, help_text="The share of its request that it used."
    )
    memory_efficiency = models.FloatField(null=True, help_text="The same, at its peak.")
    gpu_efficiency = models.FloatField(null=True)
    idle_cpu_hours = models.FloatField(null=True)
    idle_memory_gb_hours = models.FloatField(null=True)
    idle_gpu_hours = models.FloatField(null=True)

    revision = models.IntegerField(default=0, help_text="Counts its summaries.")
    summarised_at = models.DateTimeField(null=True)

    objects = ProfileRunQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(name="run_once_per_job", fields=["job", "cluster"])]
        indexes = [
            models.Index(name="run_cluster", fields=["cluster", "id"]),
            models.Index(name="run_scheduled_as", fields=["scheduled_as"]),
            models.Index(name="run_user", fields=["user", "id"]),
            models.Index(name="run_started", fields=["started_at"]),
            models.Index(name="run_private", fields=["id"], condition=Q(private=True)),
            *(
                models.Index(name=f"run_{name}", fields=[name])
                for name in (
                    *("cpu_efficiency", "memory_efficiency", "gpu_efficiency"),
                    *("idle_cpu_hours", "idle_memory_gb_hours", "idle_gpu_hours"),
                    *("cpu_time_s", "peak_rss_kib"),
                )
            ),
        ]

    def __str__(self) -> str:
        where = "" if self.is_own else f"{self.cluster} "
        return f"{where}#{self.job} {self.shown_name}".rstrip()

    def get_absolute_url(self) -> str:
        return reverse("profile", args=[self.pk])

    @cached_property
    def shown_name(self) -> str:
        """The name, unless the run is private. `seen_by` overrides this for a viewer."""
        return "" if self.private else self.name

    @cached_property
    def shown_user(self) -> str:
        """The user, unless the run is private. `seen_by` overrides this for a viewer."""
        return "" if self.private else self.user

    @property
    def local_job(self) -> int | None:
        """The scheduler's id for its job, if the scheduler knows the job."""
        return self.job if self.is_own else self.scheduled_as

    @property
    def key(self) -> JobKey:
        return JobKey(self.cluster, self.job)

    @property
    def is_own(self) -> bool:
        """Whether it ran on Shunter's own nodes."""
        return bool(self.cluster == settings.SHUNTER_CLUSTER)

    @property
    def expects_samples(self) -> bool:
        """Whether more samples are likely, so that its page should keep refreshing."""
        times: list[datetime | None] = [self.summarised_at, self.finished_at, self.started_at]
        is_recent = (timezone.now() - max(filter(None, times))).total_seconds() < SETTLED_AFTER_S
        return is_recent or self.completeness.figures == Figures.PENDING

    @cached_property
    def has_new_samples(self) -> bool:
        """Whether samples wait to be summarised. `with_completeness` overrides this."""
        return self.arrivals.exists()

    @cached_property
    def has_lost_samples(self) -> bool:
        """Whether it has a gap that its totals miss. `with_completeness` overrides this."""
        return any(gap.cause != NODE_BUFFER_FULL for gap in self.gaps.all())

    @property
    def facts(self) -> RunFacts:
        finished = self.finished_at.timestamp() if self.finished_at else None
        others = (getattr(self, name) for name in RunFacts._fields[2:])
        return RunFacts(self.started_at.timestamp(), finished, *others)

    @property
    def completeness(self) -> Completeness:
        return completeness.of(self.facts, timezone.now().timestamp())

    @property
    def peak_kib(self) -> int | None:
        """Its peak memory as Shunter's nodes measure it, or else its peak total RSS."""
        return self.peak_memory_kib or self.peak_total_rss_kib or None

    @property
    def mean_cores(self) -> float | None:
        return (
            self.cpu_time_s * self.nodes / self.covered_s if self.cpus and self.covered_s else None
        )

    @property
    def elapsed_s(self) -> float:
        return completeness.elapsed_s(self.facts, timezone.now().timestamp())

    @property
    def includes_pauses(self) -> bool:
        """Whether its averages may count time between tries, which Slurm does not mark."""
        now = timezone.now().timestamp()
        return not self.is_own and bool(
            self.mix_sign or completeness.has_unknown_tries(self.facts, now)
        )

    @property
    def ordered_steps(self) -> list["StepSummary"]:
        return sorted(self.steps.all(), key=lambda each: step_order(each.step))

    @property
    def advice(self) -> list[advice.Advice]:
        facts: dict[str, Any] = {
            name: getattr(self, name) for name in advice.AdviceInput.__annotations__
        }
        return advice.advise(advice.AdviceInput(**facts), lambda: ceilings.of(self.local_job))


class PrivateCluster(models.Model):
    """A cluster whose new runs are private, as samples may arrive before their job is known."""

    name = models.CharField(max_length=64, primary_key=True)

    def __str__(self) -> str:
        return self.name


class StepSummary(UsageFields):
    run = models.ForeignKey(ProfileRun, models.CASCADE, related_name="steps", db_index=False)
    step = models.CharField(max_length=128)

    class Meta:
        verbose_name_plural = "step summaries"
        constraints = [models.UniqueConstraint(name="step_once_per_run", fields=["run", "step"])]
        indexes = [
            models.Index(name="step_peak_rss", fields=["peak_rss_kib"]),
            models.Index(name="step_cpu_time", fields=["cpu_time_s"]),
        ]

    def __str__(self) -> str:
        return f"step {self.step}"


class Window(models.Model):
    """The digest of five minutes of a run. It is kept after the samples expire."""

    run = models.ForeignKey(ProfileRun, models.CASCADE, related_name="windows", db_index=False)
    start = models.BigIntegerField()
    samples = models.IntegerField()
    digest = models.JSONField(help_text="Of the job and its steps.")
    detail = models.JSONField(help_text="Of its hosts and tasks.")
    moments = models.JSONField(help_text="A few peaks within it, for a short run's charts.")

    class Meta:
        constraints = [models.UniqueConstraint(name="window_once_per_run", fields=["run", "start"])]

    def __str__(self) -> str:
        return f"from {self.start}"


class Tally(models.Model):
    """A run's windows before `until`, merged into one digest so that summaries can skip them."""

    run = models.OneToOneField(ProfileRun, models.CASCADE, primary_key=True)
    until = models.BigIntegerField()
    digest = models.JSONField()

    class Meta:
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return f"until {self.until}"


class Arrival(models.Model):
    """Marks a window that has samples which are not in its digest yet.

    Writers only add these. The summariser deletes those that it has read.
    """

    run = models.ForeignKey(ProfileRun, models.CASCADE, related_name="arrivals")
    start = models.BigIntegerField()

    def __str__(self) -> str:
        return f"from {self.start}"


class Gap(models.Model):
    """Samples that were lost, and why."""

    run = models.ForeignKey(ProfileRun, models.CASCADE, related_name="gaps")
    start = models.DateTimeField()
    end = models.DateTimeField()
    cause = models.TextField()

    class Meta:
        ordering = ["start"]

    def __str__(self) -> str:
        return self.cause


class WriteToken(models.Model):
    """Lets a Slurm cluster's profile plugin call `/write`, and do nothing else."""

    clusters = models.JSONField(help_text="The names of those that it may write.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    ending = models.CharField(max_length=4, editable=False)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    refusal = models.TextField(blank=True, editable=False, help_text="The latest.")
    refused_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{', '.join(self.clusters)} (…{self.ending})"


class ProfileImport(Run):
    TASK = "profiling.import"

    name = models.CharField(max_length=255, help_text="Of the file.")
    cluster = models.CharField(
        max_length=64, validators=[validate_cluster], help_text="For lines without a cluster tag."
    )
    stored_as = models.CharField(max_length=64, editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name
