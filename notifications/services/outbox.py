"""Turns events into deliveries.

Each event is its own outbox row: it is stored with `to_announce` set, in the transaction of the
change that it tells of. So a change costs no further query, and no crash can lose its message.
"""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Q

from core import sql
from core.words import counted
from notifications import emails, payloads, triggers
from notifications.models import Delivery, DeliveryState, Webhook
from scheduler.models import Event

BATCH_SIZE = 500
UNREAD = [f"job__{name}" for name in ("command", "env", "workdir", "detail", "after")]
MAX_MAILS_AT_ONCE, MAX_IN_DIGEST = 50, 1000


def announce() -> bool:
    """Make the deliveries for a batch of the events that have had none. Say if there was any."""
    waiting = Event.objects.filter(to_announce=True).values_list("pk", flat=True)
    if event_ids := list(waiting[:BATCH_SIZE]):
        deliveries = _deliveries_for(event_ids)
        with transaction.atomic():
            add(deliveries)
            sql.update_all(Event, event_ids, to_announce=False)
    return bool(event_ids)


def add(deliveries: Iterable[Delivery]) -> None:
    """Store the deliveries, except those whose occasion has been told already."""
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)


def fold_into_digests() -> None:
    """Replace a flood of mail about one user's jobs by a list, so that others' mail gets its turn.

    Only the thread that sends the mail calls this, between two mails.
    """
    untried = Delivery.objects.pending().filter(webhook=None, job__isnull=False, tries=0)
    by_user = untried.order_by().values_list("user").annotate(count=Count("pk"))
    for user_id, _ in by_user.filter(count__gt=MAX_MAILS_AT_ONCE):
        with transaction.atomic():
            theirs = untried.filter(user=user_id).select_for_update().order_by("pk")
            if mails := list(theirs[:MAX_IN_DIGEST]):
                add([_digest(mails)])
                sql.update_all(Delivery, [each.pk for each in mails], state=DeliveryState.IN_DIGEST)


def _digest(mails: Sequence[Delivery]) -> Delivery:
    return Delivery(
        key=f"digest:{mails[0].message_id}",
        user_id=mails[0].user_id,
        type=emails.DIGEST,
        summary=f"{counted(len(mails), 'message')} about your jobs came at once",
        body=emails.listing(mails),
    )


def _deliveries_for(event_ids: list[int]) -> list[Delivery]:
    webhooks = list(Webhook.objects.all())
    kinds = {kind for hook in webhooks for kind in payloads.kinds_for(hook)}
    if not (kinds := kinds.union(triggers.EVENT_KINDS if settings.EMAIL_URL else ())):
        return []
    related = ("job__pool", "job__owner__mail_choice", "job__external", "job__array", "node", "by")
    events = Event.objects.filter(Q(final=True) | Q(kind__in=kinds), pk__in=event_ids)
    events = events.select_related("pool", *related).defer(*UNREAD)
    found = [each for event in events for hook in webhooks for each in payloads.of(event, hook)]
    return found + (triggers.of_events(events) if settings.EMAIL_URL else [])
