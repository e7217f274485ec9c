"""What admins do with webhooks and their deliveries."""

from typing import Any

from django.contrib.auth.models import User
from django.utils import timezone

from core.access import require_admin
from core.errors import Conflict
from notifications import payloads
from notifications.models import Delivery, DeliveryState, Webhook


def create(*, by: User, **fields: Any) -> Webhook:
    require_admin(by, "make a webhook")
    return Webhook.objects.create(**fields)


def change(webhook: Webhook, *, by: User, **fields: Any) -> Webhook:
    require_admin(by, "change a webhook")
    Webhook.objects.filter(pk=webhook.pk).update(**fields)
    webhook.refresh_from_db()
    return webhook


def delete(webhook: Webhook, *, by: User) -> None:
    require_admin(by, "delete a webhook")
    webhook.delete()


def send_test(webhook: Webhook, *, by: User) -> Delivery:
    require_admin(by, "test a webhook")
    (delivery := payloads.test_for(webhook)).save()
    return delivery


def send_again(delivery: Delivery, *, by: User) -> None:
    """Give a delivery that was given up all of its tries again, under the same id."""
    require_admin(by, "send a message again")
    given_up = Delivery.objects.filter(pk=delivery.pk, state=DeliveryState.FAILED)
    if not given_up.update(state=DeliveryState.PENDING, tries=0, next_try_at=timezone.now()):
        raise Conflict("Only a message that was given up can be sent again.")
