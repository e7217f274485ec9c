from django.db import models
from django.urls import reverse

from core.validators import between


class JobArray(models.Model):
    """Jobs that were submitted as one, and differ only in their index."""

    size = models.IntegerField()
    cap = models.IntegerField(
        null=True, blank=True, validators=between(1), help_text="How many may run at once."
    )
    # These stay true when its jobs are deleted. An array that is mirrored has none of them.
    first_job = models.BigIntegerField(
        null=True, db_index=True, help_text="Its id names the array in Slurm's commands."
    )
    min_index = models.IntegerField(null=True)
    max_index = models.IntegerField(null=True)
    index_step = models.IntegerField(default=1)

    def __str__(self) -> str:
        return f"array {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("array", args=[self.pk])
