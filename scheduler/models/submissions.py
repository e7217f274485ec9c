from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """Remembers an Idempotency-Key, so that a repeated request gets the same jobs back."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    fingerprint = models.CharField(max_length=64)
    job_ids = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(name="key_once_per_user", fields=["owner", "key"])]

    def __str__(self) -> str:
        return self.key
