import copy

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Q
from django.urls import reverse

from core.validators import between, validate_name
from scheduler import executors
from scheduler.executors.protocol import Executor
from scheduler.models.clusters import Cluster
from scheduler.models.states import JobState
from scheduler.models.validators import (
    DAY_S,
    TEN_YEARS_S,
    validate_absolute,
    validate_namespaces,
    validate_one_line,
)
from topology.models import Topology

PRIORITY_BOUNDS = between(-1_000_000_000, 1_000_000_000)
PREEMPTION = ("preemption", "preempt_min_runtime_s", "preempt_grace_s", "preemptible_beyond_quota")
QUARANTINE = ("quarantine", "quarantine_after", "quarantine_max_percent")
CONTROL = (
    *PREEMPTION,
    "max_grace_s",
    "confinement",
    *QUARANTINE,
    "reset_s",
    "start_timeout_s",
    "guard_s",
)
CONNECTION = ("kubeconfig", "context", "namespaces", "namespace_owners", "node_selector")
SETTINGS = (
    *("name", "description", "executor", "policy", "topology"),
    *("aging_step_s", "aging_cap", "max_priority"),
    *("default_memory_mb", "default_time_limit_s", "max_time_limit_s"),
    *("fair_share", "fair_share_half_life_s", "lease_ttl_s", "groups", "trusted", "private"),
    *("cluster", "partition", "read_only", "max_pending"),
    *CONNECTION,
    *CONTROL,
)
"""The fields of a pool that an admin sets."""
BY_KIND = (
    *("policy", "trusted", "lease_ttl_s", "cluster", "partition", "read_only", "max_pending"),
    *CONNECTION,
    *CONTROL,
)
"""The settings that only some kinds of pool use. Each executor names its own."""
FIXED = ("name", "executor", "cluster", "partition")
"""These cannot change. Nodes' folders go by the name, and jobs were checked against the rest."""


class Policy(models.TextChoices):
    STRICT = "strict", "Strict priority"
    BACKFILL = "backfill", "Backfill"
    FCFS = "fcfs", "First come, first served"
    SHORT_FIRST = "short_first", "Short jobs first"


class Pool(models.Model):
    """Nodes, and the queue of jobs that wait for them. Pools never block each other."""

    name = models.CharField(max_length=64, unique=True, validators=[validate_name])
    description = models.CharField(max_length=200, blank=True)
    executor = models.CharField(max_length=10, choices=executors.choices, default=executors.DEFAULT)
    policy = models.CharField(max_length=20, choices=Policy, default=Policy.STRICT)
    guard_s = models.IntegerField(
        "guard (seconds)",
        default=2 * DAY_S,
        validators=between(1, TEN_YEARS_S),
        help_text="With short jobs first, a job that has waited this long is passed no more.",
    )
    aging_step_s = models.IntegerField(
        "aging step (seconds)",
        default=86_400,
        validators=between(1, TEN_YEARS_S),
        help_text="A job at priority 0 gains a point for each whole step that it waits.",
    )
    aging_cap = models.IntegerField(
        default=14, validators=between(0, 1_000_000), help_text="The most points it can gain."
    )
    lease_ttl_s = models.IntegerField(
        "lease lifetime (seconds)",
        null=True,
        blank=True,
        default=600,
        validators=between(1, TEN_YEARS_S),
        help_text="A lease that is not renewed for this long is reclaimed. Empty means never.",
    )
    default_memory_mb = models.IntegerField(
        "default memory (MB)",
        null=True,
        blank=True,
        validators=between(1),
        help_text="Reserved for a job that asks for none.",
    )
    default_time_limit_s = models.IntegerField(
        "default time limit (seconds)",
        null=True,
        blank=True,
        validators=between(1, TEN_YEARS_S),
        help_text="For a job that names none. Forecasts and backfill rest on limits.",
    )
    max_time_limit_s = models.IntegerField(
        "longest time limit (seconds)",
        null=True,
        blank=True,
        validators=between(1, TEN_YEARS_S),
        help_text="It is also the default, if there is no other.",
    )
    fair_share = models.BooleanField(
        default=False, help_text="Among equal priorities, users with less recent use go first."
    )
    fair_share_half_life_s = models.IntegerField(
        "half-life of use (seconds)",
        default=7 * 86_400,
        validators=between(1, TEN_YEARS_S),
        help_text="Under fair share, use that is this old counts half.",
    )
    topology = models.ForeignKey(
        Topology,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="A job on several nodes then goes under the lowest switch that fits.",
    )
    groups = models.ManyToManyField(
        Group,
        blank=True,
        help_text="Who may submit, besides admins. With none chosen, everyone may. "
        "Groups are made on the admin site.",
    )
    max_priority = models.IntegerField(
        "highest priority",
        default=0,
        validators=between(0, 1_000_000_000),
        help_text="The most that a user who is not an admin may ask for.",
    )
    trusted = models.BooleanField(
        default=False,
        help_text="Let anyone's job run as the worker's own account, where that is not root. "
        "Such a job can read the worker's files, its token included.",
    )
    private = models.BooleanField(
        default=False, help_text="Users see others' jobs without their names and owners."
    )
    cluster = models.ForeignKey(
        Cluster, models.PROTECT, null=True, blank=True, related_name="pools"
    )
    partition = models.CharField(
        max_length=128, blank=True, help_text="Slurm's. By default, the pool's name."
    )
    read_only = models.BooleanField(
        default=False, help_text="It shows Slurm's queue, and hands Slurm no job."
    )
    max_pending = models.IntegerField(
        "most jobs waiting in Slurm",
        default=50,
        validators=between(1, 100_000),
        help_text="Of Shunter's own. The rest wait here, where priority and aging order them.",
    )
    preemption = models.BooleanField(
        default=False,
        help_text="A job that does not fit may stop preemptible jobs of lower priority.",
    )
    preempt_min_runtime_s = models.IntegerField(
        "safe from preemption for (seconds)",
        default=600,
        validators=between(0, TEN_YEARS_S),
        help_text="From a preemptible job's start.",
    )
    preempt_grace_s = models.IntegerField(
        "time to save (seconds)",
        default=120,
        validators=between(0, DAY_S),
        help_text="From the signal to the kill, for a job that is preempted or makes way for "
        "maintenance.",
    )
    preemptible_beyond_quota = models.BooleanField(
        "preemptible jobs may exceed quotas",
        default=False,
        help_text="With preemption on. Those beyond a quota are the first to be stopped.",
    )
    max_grace_s = models.IntegerField(
        "longest grace (seconds)",
        default=600,
        validators=between(0, DAY_S),
        help_text="The most that a job may ask for between SIGTERM and SIGKILL.",
    )
    confinement = models.BooleanField(
        default=True,
        help_text="Keep each job to the CPUs that it asked for, and give out no GPU that another "
        "process is using.",
    )
    quarantine = models.BooleanField(
        default=False,
        help_text="Drain a node on which jobs keep failing while the same kinds succeed elsewhere.",
    )
    quarantine_after = models.IntegerField(
        "quarantine after (failures)", default=3, validators=between(2, 20), help_text="In a row."
    )
    quarantine_max_percent = models.IntegerField(
        "most nodes in quarantine (%)", default=50, validators=between(1, 99)
    )
    reset_s = models.IntegerField(
        "reset between holders (seconds)",
        null=True,
        blank=True,
        validators=between(1, TEN_YEARS_S),
        help_text="After a lease, its rigs wait this long, or until they are reported as ready.",
    )
    kubeconfig = models.CharField(
        max_length=4095,
        blank=True,
        validators=[validate_absolute, validate_one_line],
        help_text="Its path where Shunter runs. Inside the cluster, leave it empty.",
    )
    context = models.CharField(
        max_length=253,
        blank=True,
        validators=[validate_one_line],
        help_text="By default, the kubeconfig's current one.",
    )
    namespaces = models.JSONField(default=list, blank=True, validators=[validate_namespaces])
    namespace_owners = models.JSONField(
        default=dict, blank=True, help_text="The user who owns each namespace's objects."
    )
    node_selector = models.CharField(
        max_length=1000,
        blank=True,
        validators=[validate_one_line],
        help_text="As for kubectl's --selector. Empty takes every node.",
    )
    start_timeout_s = models.IntegerField(
        "time for pods to start (seconds)",
        default=300,
        validators=between(1, DAY_S),
        help_text="A Job whose pod is stuck for this long is queued again.",
    )
    paused = models.TextField(blank=True, editable=False, help_text="Why no job may start.")
    is_demo = models.BooleanField(default=False, editable=False)

    # Raised by each cycle's commit, so that of two plans made side by side only one commits.
    version = models.BigIntegerField(default=0, editable=False)
    cycled_at = models.DateTimeField(null=True, editable=False)
    due_at = models.DateTimeField(
        null=True, editable=False, help_text="When it needs a cycle even if nothing changes."
    )
    cycle_s = models.FloatField(default=0, editable=False, help_text="How long the last one took.")
    cycle_count = models.BigIntegerField(default=0, editable=False)
    cycle_total_s = models.FloatField(default=0, editable=False)
    discarded_cycles = models.BigIntegerField(default=0, editable=False)
    cycle_error = models.TextField(blank=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                name="pool_ages_forward", condition=Q(aging_step_s__gte=1, aging_cap__gte=0)
            ),
            models.UniqueConstraint(
                name="partition_once",
                fields=["cluster", "partition"],
                violation_error_message="That partition already has a pool.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("pool", args=[self.name])

    def clean(self) -> None:
        if (self.default_time_limit_s or 0) > (self.max_time_limit_s or TEN_YEARS_S):
            raise ValidationError({"default_time_limit_s": "This is over the longest time limit."})
        if self.executor not in executors.names():
            return  # The field's own validation has said so.
        if not self.kind.places_jobs and not self.is_strict:
            message = f"{self.kind.system} places these jobs, so this must be strict."
            raise ValidationError({"policy": message})
        empty_by_default = ("cluster", "partition", "read_only", "preemption", "quarantine")
        for name in (*empty_by_default, "reset_s", *CONNECTION):
            if getattr(self, name) and name not in self.kind.settings:
                raise ValidationError({name: f"A {self.executor} pool has no such setting."})
        if not self.pk and "partition" in self.kind.settings:
            self._check_defaults()

    def _check_defaults(self) -> None:
        """Check the constraints with the cluster and partition that a form may leave empty."""
        if self.cluster_id and self.partition:
            return
        completed = copy.copy(self)
        with transaction.atomic():
            try:
                self.kind.prepare_pool(completed, set())
                completed.validate_constraints()
            except ValidationError as error:  # It may name a field that the form lacks.
                raise ValidationError(error.messages) from None
            transaction.set_rollback(True)  # The default cluster may have been created.

    @property
    def kind(self) -> Executor:
        """Its executor, which says what the pool can do and does it."""
        return executors.get(self.executor)

    @property
    def is_strict(self) -> bool:
        return self.policy == Policy.STRICT

    @property
    def is_short_first(self) -> bool:
        return self.policy == Policy.SHORT_FIRST

    @property
    def awaits_cycle(self) -> Q:
        """The condition for its queued jobs, less those that an outside system already has."""
        queued = Q(pool=self, state=JobState.QUEUED)
        return queued if self.kind.places_jobs else queued & Q(external=None)

    def has_a_queue(self) -> bool:
        """Whether any job awaits a cycle. As a subquery for all pools, this can scan every job."""
        return self.jobs.filter(self.awaits_cycle).exists()
