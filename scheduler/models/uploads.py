from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class Upload(models.Model):
    """A folder that a user has sent, for jobs to run in. Nodes fetch it and unpack it."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    name = models.CharField(max_length=64, unique=True, help_text="That of its folder on a node.")
    # In the database, so that backups hold it, and servers need share no folder for it.
    archive = models.BinaryField()
    size = models.IntegerField(help_text="Of the archive, in bytes.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
