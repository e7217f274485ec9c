"""Small helpers for views."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render, resolve_url
from django.utils.http import url_has_allowed_host_and_scheme

from core.errors import Conflict, error_message


def posted_data(request: HttpRequest) -> QueryDict | None:
    """Return the data to bind a form to. `request.POST or None` would miss an empty POST."""
    return request.POST if request.method == "POST" else None


def public_url(request: HttpRequest) -> str:
    return str(settings.SHUNTER_PUBLIC_URL or request.build_absolute_uri("/").rstrip("/"))


def site_url() -> str:
    """Return the address for links in messages. A request's Host will not do: it can be forged."""
    if settings.SHUNTER_PUBLIC_URL:
        return str(settings.SHUNTER_PUBLIC_URL)
    written_by_up = settings.SHUNTER_HOME / "url"
    return written_by_up.read_text() if written_by_up.exists() else "http://localhost:8000"


def own_page(request: HttpRequest, url: str) -> str:
    """Return the URL if it is on this site, and else the front page."""
    return url if url_has_allowed_host_and_scheme(url, request.get_host()) and "/" in url else "/"


def form_page(
    request: HttpRequest, form: BaseForm, *, heading: str, button: str, back: Model | str
) -> HttpResponse:
    """Render a page with one form. Cancel leads to `back`, a model, a URL name or a URL."""
    context = {"form": form, "heading": heading, "button": button, "back": resolve_url(back)}
    return render(request, "core/form_page.html", context)


@contextmanager
def refusals_as_messages(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except (Conflict, ValidationError) as refusal:
        messages.error(request, error_message(refusal))
