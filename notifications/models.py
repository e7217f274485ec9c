import base64
import secrets
import uuid
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from scheduler.models import Job, Pool
from scheduler.sbatch.mail_types import MailType

SECRET_PREFIX = "whsec_"


class EventType(models.TextChoices):
    JOB_SUBMITTED = "job.submitted", "A job is submitted"
    JOB_STARTED = "job.started", "A job starts"
    JOB_REQUEUED = "job.requeued", "A job is queued again"
    JOB_PREEMPTED = "job.preempted", "A job is preempted"
    JOB_ENDED = "job.ended", "A job ends, in any way"
    JOB_FAILED = "job.failed", "A job fails, times out, runs out of memory or is lost"
    NODE_JOINED = "node.joined", "A node joins"
    NODE_UP = "node.up", "A node comes up"
    NODE_DOWN = "node.down", "A node goes down"
    NODE_DRAINED = "node.drained", "A node is drained, quarantined or reported broken"
    NODE_RESUMED = "node.resumed", "A node is resumed"


class Format(models.TextChoices):
    PLAIN = "plain", "Plain JSON"
    SLACK = "slack", "Slack or Mattermost"


def validate_receiver(url: str) -> None:
    """Unlike Django's, this takes a host's bare name, as a Compose or Kubernetes service has."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and " " not in url
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise ValidationError("Give an http:// or https:// address.")


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


class Webhook(models.Model):
    """An address that is told of events. Only admins see it, since a chat's URL is its password."""

    url = models.CharField("URL", max_length=2000, validators=[validate_receiver])
    events = models.JSONField()
    pool = models.ForeignKey(
        Pool, models.CASCADE, null=True, blank=True, related_name="+", help_text="Or every pool."
    )
    format = models.CharField(max_length=10, choices=Format, default=Format.PLAIN)
    secret = models.CharField(max_length=100, default=new_secret, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"#{self.pk} {urlsplit(self.url).hostname}"

    def get_absolute_url(self) -> str:
        return reverse("webhook", args=[self.pk])


def default_mail_types() -> list[str]:
    return [MailType.FAIL.value, MailType.INVALID_DEPEND.value]


class MailChoice(models.Model):
    """When a user wants mail about the jobs that have no `mail_type` of their own."""

    user = models.OneToOneField(User, models.CASCADE, related_name="mail_choice")
    mail_types = models.JSONField(default=default_mail_types, blank=True)

    def __str__(self) -> str:
        return ",".join(self.mail_types) or "NONE"


class DeliveryState(models.TextChoices):
    PENDING = "pending", "To be sent"
    SENT = "sent", "Sent"
    FAILED = "failed", "Given up"
    IN_DIGEST = "in_digest", "In a digest"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def pending(self) -> Self:
        return self.filter(state=DeliveryState.PENDING)

    def due(self) -> Self:
        return self.pending().filter(next_try_at__lte=timezone.now())


class Delivery(models.Model):
    """One message, to a webhook or to a user, and how its sending has gone."""

    message_id = models.UUIDField(default=uuid.uuid4, help_text="The same in every try.")
    key = models.CharField(max_length=100, unique=True, help_text="Its occasion, told only once.")
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="deliveries")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="deliveries")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    type = models.CharField(max_length=20, help_text="An event's type, or a word of --mail-type.")
    summary = models.TextField()
    body = models.TextField(blank=True, help_text="Not that of a job's mail, which quotes output.")

    state = models.CharField(max_length=10, choices=DeliveryState, default=DeliveryState.PENDING)
    tries = models.IntegerField(default=0)
    error = models.TextField(blank=True, help_text="Of the last try.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    next_try_at = models.DateTimeField(default=timezone.now)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(
                name="delivery_pending",
                fields=["webhook", "id"],
                condition=Q(state=DeliveryState.PENDING),
            )
        ]

    def __str__(self) -> str:
        return self.summary
