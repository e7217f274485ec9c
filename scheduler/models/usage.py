"""What pools were used for. Unlike jobs and events, these rows never expire."""

from django.db import models

from scheduler.models.pools import Pool


class UsageAmounts(models.Model):
    cpu_s = models.FloatField("CPU-seconds held")
    gpu_s = models.FloatField("GPU-seconds held")
    cpu_measured_s = models.FloatField(help_text="Of those held, where the use is known.")
    gpu_measured_s = models.FloatField()
    cpu_used_s = models.FloatField(help_text="Of those measured.")
    gpu_used_s = models.FloatField()
    starts = models.FloatField(help_text="The tries that began.")
    wait_s = models.FloatField(help_text="How long those had waited, together.")

    class Meta:
        abstract = True


class UsageRecord(UsageAmounts):
    """A try's hold on some nodes within one day of UTC. It lets a period end at any moment."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+", db_index=False)
    holder = models.CharField(max_length=80, help_text="user:ID, or else account:NAME.")
    nodes = models.TextField(help_text="A hostlist. Each has an equal part.")
    start = models.FloatField(db_index=True, help_text="In seconds since 1970.")
    end = models.FloatField()

    def __str__(self) -> str:
        return f"{self.holder} on {self.nodes}"


class UsageTotal(UsageAmounts):
    """The records of one aligned span of time, summed, so that a long period reads few rows."""

    class By(models.TextChoices):
        HOLDER = "holder"
        NODE = "node"
        POOL = "pool"

    by = models.CharField(max_length=6, choices=By)
    span_s = models.IntegerField()
    start = models.BigIntegerField(help_text="In seconds since 1970. A multiple of the span.")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+", db_index=False)
    name = models.TextField(blank=True, help_text="Of the holder or the node.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="usage_total_once", fields=["by", "span_s", "start", "pool", "name"]
            )
        ]

    def __str__(self) -> str:
        return f"{self.span_s} s of {self.name or self.pool}"


class PoolHour(models.Model):
    """A pool's samples of one hour. Each is multiplied by the seconds that it stands for."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="hours", db_index=False)
    start = models.DateTimeField()
    sampled_at = models.DateTimeField()
    watched_s = models.FloatField(default=0)
    held = models.JSONField(default=dict, help_text="By resource.")
    offered = models.JSONField(default=dict, help_text="By resource, on the nodes that were up.")
    waited = models.JSONField(default=dict, help_text="Queued jobs, by their reason's code.")
    short = models.JSONField(default=dict, help_text="Those in line, by what was short.")
    max_queued = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(name="pool_hour_once", fields=["pool", "start"])]

    def __str__(self) -> str:
        return f"{self.pool} from {self.start:%Y-%m-%d %H:%M}"
