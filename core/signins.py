"""What django-axes asks of us in order to throttle sign-in."""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str | None:
    """Return the client's IP address. In X-Forwarded-For, it can forge all entries but the last."""
    if settings.SECURE_PROXY_SSL_HEADER:
        last = request.headers.get("X-Forwarded-For", "").rpartition(",")[2]
        with suppress(ValueError):
            return str(ip_address(last.partition("%")[0].strip()))
    return request.META.get("REMOTE_ADDR") or None
