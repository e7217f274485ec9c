"""Lets each form take effect once, however often a double click or a reload sends it.

Django masks the CSRF token anew for each page, so the same token with the same fields is the same
press of the same button. Its repeat is led to where the first one went.
"""

import hashlib
import json
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, resolve_url
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from core.models import SentForm

KEEP_FOR = timedelta(days=1)
FIRST_ONE_TIMEOUT_S = 20
AGAIN = "That had been sent already, so it was not done a second time."
GONE = "That no longer exists, so there was nothing to do."


def in_place(response: HttpResponse, *, then: str) -> HttpResponse:
    """Mark a page that shows a form's result itself, as for a secret. A repeat goes to `then`."""
    response.headers["Content-Location"] = resolve_url(then)
    return response


class FormsActOnce:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if key := getattr(request, "sent_form", None):
            sent = SentForm.objects.filter(key=key)
            if result := response.get("Location") or response.get("Content-Location"):
                sent.update(result=result)
            else:  # It was refused, and may be tried again.
                sent.delete()
            if response.status_code == 404 and (back := _page_it_came_from(request)):
                messages.info(request, GONE)
                return redirect(back)
        return response

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        if not _is_a_form(request, view):
            return None
        key, deadline = _key(request), time.monotonic() + FIRST_ONE_TIMEOUT_S
        while not _claim(key):
            result = SentForm.objects.filter(key=key).values_list("result", flat=True).first()
            if result or time.monotonic() > deadline:
                messages.info(request, AGAIN)
                return redirect(result or _page_it_came_from(request) or "/")
            time.sleep(0.05)
        request.sent_form = key  # type: ignore[attr-defined]
        return None


def _is_a_form(request: HttpRequest, view: Any) -> bool:
    is_from_a_page = not (getattr(view, "csrf_exempt", False) or getattr(request, "htmx", False))
    return (
        request.method == "POST"
        and is_from_a_page
        and request.user.is_authenticated
        and "csrfmiddlewaretoken" in request.POST
    )


def _key(request: HttpRequest) -> str:
    files = [(each.name, each.size) for _, some in request.FILES.lists() for each in some]
    sent = [request.user.pk, request.get_full_path(), sorted(request.POST.lists()), files]
    return hashlib.sha256(json.dumps(sent, default=str).encode()).hexdigest()


def _claim(key: str) -> bool:
    SentForm.objects.filter(at__lt=timezone.now() - KEEP_FOR).delete()
    try:
        with transaction.atomic():
            SentForm.objects.create(key=key)
    except IntegrityError:
        return False
    return True


def _page_it_came_from(request: HttpRequest) -> str:
    page = request.headers.get("Referer", "")
    return page if url_has_allowed_host_and_scheme(page, request.get_host()) else ""
