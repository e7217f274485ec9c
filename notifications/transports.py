"""Sends one delivery, as a signed request or as a mail."""

import base64
import hmac
import time
from email.utils import parseaddr

import httpx
from django.conf import settings
from django.core.mail import EmailMessage

from notifications import letters
from notifications.models import SECRET_PREFIX, Delivery, Webhook
from shunter.common.version import VERSION

TIMEOUT_S = 10


class NotTaken(Exception):
    """The receiver did not take the message."""


def send(delivery: Delivery) -> None:
    try:
        if delivery.webhook:
            _post(delivery.webhook, delivery)
        else:
            _mail(delivery)
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise NotTaken(f"{type(error).__name__}: {error}") from error


def _post(webhook: Webhook, delivery: Delivery) -> None:
    """Sign the request as Standard Webhooks says. A redirect counts as a failure."""
    message_id, now = f"msg_{delivery.message_id.hex}", str(int(time.time()))
    key = base64.b64decode(webhook.secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{now}.{delivery.body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"Shunter/{VERSION}",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    # As a stream, so that the answer's body is never read.
    with httpx.stream(
        "POST", webhook.url, content=delivery.body, headers=headers, timeout=TIMEOUT_S
    ) as answer:
        if not answer.is_success:
            raise NotTaken(f"It answered {answer.status_code}.")


def _mail(delivery: Delivery) -> None:
    if not settings.EMAIL_URL:
        raise NotTaken("EMAIL_URL is not set.")
    if not ((user := delivery.user) and user.is_active and user.email):
        raise NotTaken("The user is deactivated, or has no address.")
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{delivery.message_id}@{domain}>"}
    headers["Auto-Submitted"] = "auto-generated"  # Or absences would be reported back.
    subject = f"[Shunter] {delivery.summary}"
    EmailMessage(subject, letters.body(delivery), to=[user.email], headers=headers).send()
