from datetime import datetime
from functools import cached_property
from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone

from scheduler.models.hostlists import expand_hostlist
from scheduler.models.pools import Pool
from scheduler.models.validators import validate_hostlist, validate_one_line


class MaintenanceWindowQuerySet(models.QuerySet["MaintenanceWindow"]):
    def not_over(self, now: datetime | None = None) -> Self:
        return self.filter(ends_at__gt=now or timezone.now())


class MaintenanceWindow(models.Model):
    """A time in which some or all of a pool's nodes run no jobs."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="maintenance_windows")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    reason = models.CharField(
        max_length=200, validators=[validate_one_line], help_text="Everyone can read it."
    )
    nodes = models.TextField(
        blank=True, validators=[validate_hostlist], help_text="As n[1-4]. Empty is the whole pool."
    )
    stop_jobs = models.BooleanField(
        "stop the jobs in its way",
        default=False,
        help_text="Those that still run when it begins go back to the queue. Leases end.",
    )
    created_by = models.ForeignKey(
        User, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = MaintenanceWindowQuerySet.as_manager()

    class Meta:
        ordering = ["starts_at", "id"]
        constraints = [
            models.CheckConstraint(
                name="window_ends_after_its_start",
                condition=Q(ends_at__gt=F("starts_at")),
                violation_error_message="It must end after it starts.",
            )
        ]

    def __str__(self) -> str:
        return f"Maintenance of {self.nodes or self.pool}: {self.reason}"

    def get_absolute_url(self) -> str:
        return reverse("maintenance", args=[self.pool.name])

    @cached_property
    def node_names(self) -> frozenset[str] | None:
        """None stands for every node, also one that joins later."""
        return frozenset(expand_hostlist(self.nodes)) if self.nodes else None

    def covers(self, node: str) -> bool:
        return self.node_names is None or node in self.node_names

    @property
    def has_begun(self) -> bool:
        return self.starts_at <= timezone.now()

    @property
    def is_over(self) -> bool:
        return self.ends_at <= timezone.now()
