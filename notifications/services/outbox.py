"""Turns events into deliveries.

Each event is its own outbox row: it is stored with `to_announce` set, in the transaction of the
change that it tells of. So a change costs no further query, and no crash can lose its message.
"""

from collections.abc import Iterable

from django.conf import settings
from django.db import transaction

from core import sql
from notifications import occasions, payloads
from notifications.models import Delivery, Webhook
from scheduler.models import Event

BATCH_SIZE = 500
UNREAD = [f"job__{name}" for name in ("command", "env", "workdir", "detail")]


def announce() -> None:
    """Make the deliveries for every event that has had none."""
    waiting = Event.objects.filter(to_announce=True).values_list("pk", flat=True)
    while event_ids := list(waiting[:BATCH_SIZE]):
        deliveries = _deliveries_for(event_ids)
        with transaction.atomic():
            add(deliveries)
            sql.update_all(Event, event_ids, to_announce=False)


def add(deliveries: Iterable[Delivery]) -> None:
    """Store the deliveries, except those whose occasion has been told already."""
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)


def _deliveries_for(event_ids: list[int]) -> list[Delivery]:
    webhooks = list(Webhook.objects.all())
    if not (webhooks or settings.EMAIL_URL):
        return []
    related = ("job__pool", "job__owner__mail_choice", "job__external", "job__array", "node", "by")
    events = Event.objects.filter(pk__in=event_ids).select_related("pool", *related).defer(*UNREAD)
    found = [each for event in events for hook in webhooks for each in payloads.of(event, hook)]
    return found + (occasions.of_events(events) if settings.EMAIL_URL else [])
