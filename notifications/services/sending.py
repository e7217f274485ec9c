"""Sends the deliveries that are due, at least once each.

Each receiver has a thread of its own, so that one which hangs holds up no other.
"""

import logging
import threading
import time
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from notifications import transports
from notifications.models import Delivery, DeliveryState
from notifications.services import outbox

log = logging.getLogger(__name__)

RETRY_DELAYS_S = (4, 60, 300, 1800, 7200, 21_600, 43_200)
CLAIMED_FOR = timedelta(seconds=1.5 * transports.TIMEOUT_S)
"""If its sender dies, a delivery is due again after this."""
GIVE_UP_AFTER, KEEP_FOR = timedelta(days=2), timedelta(days=30)

_senders: dict[int | None, threading.Thread] = {}
"""The sending threads, by webhook id. The one under None sends the mail."""


def start_senders() -> None:
    receivers = Delivery.objects.due().order_by().values_list("webhook", flat=True)
    for webhook_id in receivers.distinct():
        if webhook_id not in _senders or not _senders[webhook_id].is_alive():
            _senders[webhook_id] = threading.Thread(target=_run, args=[webhook_id], daemon=True)
            _senders[webhook_id].start()


def send_due(webhook_id: int | None) -> None:
    """Send a receiver's deliveries, the oldest first, until none is due."""
    own = Delivery.objects.filter(webhook=webhook_id).select_related("webhook", "user")
    while True:
        if webhook_id is None:
            outbox.fold_into_digests()
        if (delivery := own.due().order_by("pk").first()) is None:
            return
        if _claim(delivery):
            _try(delivery)


def tidy() -> None:
    """Give up on what a slow receiver has let pile up, and delete old deliveries."""
    now = timezone.now()
    overdue = Delivery.objects.pending().filter(next_try_at__lt=now - GIVE_UP_AFTER)
    overdue.update(state=DeliveryState.FAILED, error="Its turn did not come within two days.")
    # An active job's deliveries stay, since they keep its warnings from being sent again.
    Delivery.objects.filter(created_at__lt=now - KEEP_FOR).exclude(job__final=False).delete()


def _run(webhook_id: int | None) -> None:
    try:
        send_due(webhook_id)
    finally:
        connection.close()


def _claim(delivery: Delivery) -> bool:
    unclaimed = Delivery.objects.due().filter(pk=delivery.pk, tries=delivery.tries)
    delivery.tries += 1
    return bool(unclaimed.update(tries=delivery.tries, next_try_at=timezone.now() + CLAIMED_FOR))


def _try(delivery: Delivery) -> None:
    try:
        transports.send(delivery)
    except transports.SendFailed as refusal:
        _fail(delivery, str(refusal))
        time.sleep(refusal.pause_s)
    except Exception as error:  # One bad row must not keep the others waiting.
        log.exception("Delivery %d could not be written", delivery.pk)
        _fail(delivery, f"{type(error).__name__} in Shunter. The server's log has more.")
    else:
        Delivery.objects.filter(pk=delivery.pk).update(state=DeliveryState.SENT, error="")


def _fail(delivery: Delivery, error: str) -> None:
    row, error = Delivery.objects.pending().filter(pk=delivery.pk), error.replace("\0", "")[:500]
    if delivery.tries > len(RETRY_DELAYS_S):
        row.update(state=DeliveryState.FAILED, error=error)
        log.warning("Gave up on a message to %s: %s", delivery.webhook or delivery.user, error)
    else:
        delay = timedelta(seconds=RETRY_DELAYS_S[delivery.tries - 1])
        row.update(next_try_at=timezone.now() + delay, error=error)
