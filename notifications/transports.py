"""Sends one delivery, as a signed request or as a mail."""

import base64
import hmac
import time
from email.utils import parseaddr
from functools import cache

import httpx
from django.conf import settings
from django.core.mail import EmailMessage

from notifications import emails
from notifications.models import SECRET_PREFIX, Delivery, Webhook
from shunter.common.version import VERSION

TIMEOUT_S, MAX_PAUSE_S = 10, 60
_tls_context = cache(httpx.create_ssl_context)  # Making one takes longer than a request.


class SendFailed(Exception):
    """The receiver did not take the message. It may have asked for a pause before the next."""

    def __init__(self, why: str, pause_s: int = 0) -> None:
        super().__init__(why)
        self.pause_s = pause_s


def send(delivery: Delivery) -> None:
    try:
        if delivery.webhook:
            _post(delivery.webhook, delivery)
        else:
            _mail(delivery)
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise SendFailed(f"{type(error).__name__}: {error}") from error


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
    with (
        httpx.Client(timeout=TIMEOUT_S, verify=_tls_context()) as client,
        client.stream("POST", webhook.url, content=delivery.body, headers=headers) as answer,
    ):
        if not answer.is_success:
            raise SendFailed(f"It answered {answer.status_code}.", _pause_s(answer))


def _pause_s(answer: httpx.Response) -> int:
    if answer.status_code != httpx.codes.TOO_MANY_REQUESTS:
        return 0
    asked = answer.headers.get("Retry-After", "")
    return min(int(asked), MAX_PAUSE_S) if asked.isdecimal() else 1


def _mail(delivery: Delivery) -> None:
    if not settings.EMAIL_URL:
        raise SendFailed("EMAIL_URL is not set.")
    if not ((user := delivery.user) and user.is_active and user.email):
        raise SendFailed("The user is deactivated, or has no address.")
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{delivery.message_id}@{domain}>"}
    headers["Auto-Submitted"] = "auto-generated"  # Or absences would be reported back.
    subject = f"[Shunter] {delivery.summary}"
    EmailMessage(subject, emails.body(delivery), to=[user.email], headers=headers).send()
