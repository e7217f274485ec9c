from django.contrib.auth.models import Group, User
from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.validators import between
from scheduler.models.pools import Pool


class Quota(models.Model):
    """The most that may run at once in a pool: for a user, a whole group, or each other user."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="quotas")
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="+")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    max_jobs = models.IntegerField("jobs", null=True, blank=True, validators=between(0))
    max_cpus = models.IntegerField("CPUs", null=True, blank=True, validators=between(0))
    max_gpus = models.IntegerField("GPUs", null=True, blank=True, validators=between(0))

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                name="quota_for_user_or_group",
                condition=Q(user=None) | Q(group=None),
                violation_error_message="Name a user or a group, not both.",
            ),
            models.UniqueConstraint(name="quota_once_per_user", fields=["pool", "user"]),
            models.UniqueConstraint(name="quota_once_per_group", fields=["pool", "group"]),
            models.UniqueConstraint(
                name="quota_once_for_others", fields=["pool"], condition=Q(user=None, group=None)
            ),
        ]

    def __str__(self) -> str:
        return f"The group {self.group}" if self.group else str(self.user or "Each other user")


class Share(models.Model):
    """A user's claim on a pool under fair share, and their recent use in decayed CPU-seconds."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="shares")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    weight = models.IntegerField(
        "share", default=1, validators=between(1, 1_000_000), help_text="Everyone starts with 1."
    )
    settled = models.FloatField(default=0, editable=False, help_text="Of jobs that have ended.")
    settled_at = models.DateTimeField(default=timezone.now, editable=False)
    used = models.FloatField(default=0, editable=False, help_text="All, as of the last cycle.")
    rank = models.IntegerField(default=0, editable=False, help_text="Lower goes first.")

    class Meta:
        ordering = ["rank", "id"]
        constraints = [models.UniqueConstraint(name="share_once", fields=["pool", "user"])]

    def __str__(self) -> str:
        return f"{self.user} in {self.pool}"

    @property
    def cpu_hours(self) -> float:
        return self.used / 3600

    @property
    def load(self) -> float:
        return self.cpu_hours / self.weight
