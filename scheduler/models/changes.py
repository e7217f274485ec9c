"""What tells the cycles worker that a pool has changed."""

from django.db import models
from django.utils import timezone

from scheduler.models.pools import Pool


class Wakeup(models.Model):
    """The pool is due a cycle. It is a row of its own, since a long commit locks the pool's."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    sent_at = models.DateTimeField(default=timezone.now, help_text="When its last message was.")

    def __str__(self) -> str:
        return f"Wake-up for pool {self.pool_id}"


class PoolChange(models.Model):
    """An entry in a pool's change log. The next cycle reads what it names, and deletes it."""

    class Subject(models.TextChoices):
        JOBS = "jobs"
        NODES = "nodes"
        SETTINGS = "settings"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="changes")
    subject = models.CharField(max_length=10, choices=Subject)
    keys = models.JSONField(default=list, help_text="The jobs' ids, or the nodes' names.")

    def __str__(self) -> str:
        return f"Change of {self.subject} in pool {self.pool_id}"
