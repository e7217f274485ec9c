"""A demo webhook, with made-up deliveries."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from notifications import payloads
from notifications.models import DeliveryState, EventType, Format, Webhook
from notifications.services import webhooks
from scheduler.demo import LEASE_POOL
from scheduler.models import Pool

URL = "http://demo-chat.invalid/hooks/demo"
PAST = (
    (DeliveryState.SENT, 1, "", "Node rig3: Node down"),
    (DeliveryState.FAILED, 8, "It answered 503.", "Node rig2: Node down"),
    (DeliveryState.SENT, 2, "", "Node rig1: Node down"),
)


def seed(admin: User) -> None:
    """A lease pool's nodes never go down, so nothing is ever sent to it unasked."""
    if Webhook.objects.filter(url=URL).exists():
        return
    pool, events = Pool.objects.get(name=LEASE_POOL), [EventType.NODE_DOWN]
    webhook = webhooks.create(by=admin, url=URL, format=Format.SLACK, pool=pool, events=events)
    for number, (state, tries, error, summary) in enumerate(PAST):
        delivery = payloads.test_for(webhook)
        delivery.state, delivery.tries, delivery.error = state, tries, error
        delivery.summary = f"{summary} (demo data)"
        delivery.created_at = timezone.now() - timedelta(days=len(PAST) - number)
        delivery.save()
