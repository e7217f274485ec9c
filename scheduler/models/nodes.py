from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from core.validators import between, validate_name
from scheduler.models.pools import Pool
from scheduler.models.validators import MAX_GPUS, validate_labels, validate_pairs


class NodeState(models.TextChoices):
    UP = "up"
    DOWN = "down"


class Confinement(models.TextChoices):
    """How a worker can keep a job to its share. A worker that is too old reports none of these."""

    CGROUP = "cgroup", "A cgroup for each job"
    AFFINITY = "affinity", "Pinned to cores"
    NONE = "none", "None: it declares more CPUs than it has"


class Node(models.Model):
    """A machine. Its pool's executor decides when it is up."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="nodes")
    name = models.CharField(max_length=128, validators=[validate_name])
    cpus = models.IntegerField("CPUs", default=1, validators=between(1))
    memory_mb = models.IntegerField("memory (MB)", default=0, validators=between(0))
    gpus = models.IntegerField("GPUs", default=0, validators=between(0, MAX_GPUS))
    labels = models.JSONField(default=list, blank=True, validators=[validate_labels])
    reported_labels = models.JSONField(default=list, editable=False, help_text="By its worker.")
    address = models.CharField(
        max_length=255, blank=True, editable=False, help_text="By which other nodes reach it."
    )
    state = models.CharField(
        max_length=10, choices=NodeState, default=NodeState.DOWN, editable=False
    )
    drained = models.BooleanField(default=False, editable=False)
    drain_reason = models.TextField(blank=True, editable=False)
    resumed_at = models.DateTimeField(null=True, editable=False)
    suspect = models.BooleanField(
        default=False, editable=False, help_text="Jobs keep failing on it, so it is chosen last."
    )
    quarantined = models.BooleanField(
        default=False, editable=False, help_text="It was drained for its jobs' failures."
    )
    resetting_until = models.DateTimeField(null=True, editable=False)
    attributes = models.JSONField(
        default=dict, blank=True, validators=[validate_pairs], help_text="Its holder receives them."
    )

    # What an outside system has allocated, to any job. Elsewhere, open attempts tell this.
    taken_cpus = models.IntegerField(default=0, editable=False)
    taken_memory_mb = models.IntegerField(default=0, editable=False)
    taken_gpus = models.IntegerField(default=0, editable=False)

    taints = models.JSONField(default=list, editable=False, help_text="Key, value and effect.")
    lent = models.JSONField(
        default=list,
        editable=False,
        help_text="The CPUs, megabytes and GPUs that it has besides, which others' pods hold.",
    )

    token_digest = models.CharField(max_length=64, blank=True, db_index=True, editable=False)
    is_root = models.BooleanField("worker is root", default=False, editable=False)
    outdated = models.BooleanField(
        default=False, editable=False, help_text="Its worker is too old for steps and terminals."
    )
    confinement = models.CharField(
        max_length=10, choices=Confinement, blank=True, editable=False, help_text="By its worker."
    )
    foreign_gpus = models.JSONField(
        default=list, editable=False, help_text="Those in use by a process outside their job."
    )
    listens = models.BooleanField("takes wake-ups", default=False, editable=False)
    fault = models.TextField(blank=True, editable=False, help_text="Why it cannot start jobs.")
    last_seen_at = models.DateTimeField(null=True, editable=False)
    report_run = models.CharField(max_length=32, blank=True, editable=False)
    previous_run = models.CharField(max_length=32, blank=True, editable=False)
    report_sequence = models.BigIntegerField(default=0, editable=False)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(name="node_name_once_per_pool", fields=["pool", "name"]),
            models.CheckConstraint(
                name="node_has_resources", condition=Q(cpus__gte=0, memory_mb__gte=0, gpus__gte=0)
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("node", args=[self.pk])

    @property
    def is_resetting(self) -> bool:
        return bool(self.resetting_until and self.resetting_until > timezone.now())

    @property
    def is_up(self) -> bool:
        return self.state == NodeState.UP

    @property
    def all_labels(self) -> list[str]:
        return sorted({*self.labels, *self.reported_labels})

    @property
    def queue(self) -> str:
        return f"node.{self.pk}"


class JoinToken(models.Model):
    """Lets machines join one pool until it expires. Each then gets a token of its own."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="join_tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"join token {self.pk}"
