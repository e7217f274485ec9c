from django.db import models

from scheduler import executors
from scheduler.engine import ReasonCode, codes
from scheduler.models.pools import Pool


class Reason(models.Model):
    """Why jobs wait. All that wait for the same thing share a row, so a change rewrites only it."""

    SHOWN = 100
    LONG_FIELDS = ("queued_blockers", "running_blockers")

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="reasons")
    key = models.CharField(max_length=32)
    fingerprint = models.CharField(max_length=32)

    scheduler = models.TextField()
    code = models.TextField()
    message = models.TextField()
    figures = models.JSONField(default=dict)
    in_line = models.BooleanField()

    blocked_by = models.JSONField(default=list, help_text="The first 100 blockers.")
    blocked_by_count = models.IntegerField()
    queued_blockers = models.JSONField(default=list)
    running_blockers = models.JSONField(default=list)
    behind = models.JSONField(default=list, help_text="The keys of the queued blockers' reasons.")

    class Meta:
        constraints = [models.UniqueConstraint(name="reason_once_per_pool", fields=["pool", "key"])]

    def __str__(self) -> str:
        return self.message

    @property
    def meaning(self) -> ReasonCode:
        """Its code's entry in the registry."""
        return codes.get(self.code)

    @property
    def is_external(self) -> bool:
        """Whether an outside system gave it."""
        return self.scheduler in executors.systems()
