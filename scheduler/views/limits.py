"""A pool's quotas and shares."""

from collections.abc import Callable
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data
from scheduler.forms.pools import QuotaForm, ShareForm
from scheduler.models import Pool, Quota
from scheduler.queries.access import shares_open_to
from scheduler.services import quotas, shares

ROWS = 50


def detail(request: HttpRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    shown = pool.shares.filter(shares_open_to(user_of(request))).select_related("user")
    users = Paginator(shown, ROWS).get_page(request.GET.get("page"))
    context = {"pool": pool, "quotas": pool.quotas.select_related("user", "group"), "shares": users}
    return render(request, "scheduler/limits.html", context)


def set_quota(request: HttpRequest, name: str) -> HttpResponse:
    pool, chosen = get_object_or_404(Pool, name=name), request.GET.get("quota", "")
    initial: dict[str, Any] = {}
    if chosen.isdecimal() and (old := pool.quotas.filter(pk=chosen[:18]).first()):
        initial = {name: getattr(old, name) for name in ("user", "group", *quotas.LIMITS)}
    return _put(
        request, pool, QuotaForm(posted_data(request), initial=initial), quotas.put, "quota"
    )


def set_share(request: HttpRequest, name: str) -> HttpResponse:
    form = ShareForm(posted_data(request), initial=request.GET.dict())
    return _put(request, get_object_or_404(Pool, name=name), form, shares.put, "share")


@require_POST
def remove_quota(request: HttpRequest, pk: int) -> HttpResponse:
    quotas.remove(quota := get_object_or_404(Quota, pk=pk), by=user_of(request))
    return redirect("pool-limits", quota.pool.name)


def _put(
    request: HttpRequest, pool: Pool, form: Any, service: Callable[..., object], what: str
) -> HttpResponse:
    require_admin(user_of(request), f"set a {what}")
    back = reverse("pool-limits", args=[pool.name])
    if form.is_valid():
        with refusals_shown_on(form):
            service(by=user_of(request), pool=pool, **form.cleaned_data)
            return redirect(back)
    return form_page(request, form, heading=f"Set a {what} in {pool}", button="Save", back=back)
