"""A pool's quotas and shares."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data
from core.words import counted, listed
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
    require_admin(user_of(request), "set a quota")
    form = QuotaForm(posted_data(request), initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            quota = quotas.change(by=user_of(request), pool=pool, **form.given())
            messages.success(request, f"{quota} may now have {_allowance(quota)} at once.")
            return redirect("pool-limits", pool.name)
    return _form_page(request, form, pool, "quota")


def set_share(request: HttpRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    require_admin(user_of(request), "set a share")
    form = ShareForm(posted_data(request), initial=request.GET.dict())
    if form.is_valid():
        with refusals_shown_on(form):
            shares.put(by=user_of(request), pool=pool, **form.cleaned_data)
            return redirect("pool-limits", pool.name)
    return _form_page(request, form, pool, "share")


@require_POST
def remove_quota(request: HttpRequest, pk: int) -> HttpResponse:
    quotas.remove(quota := get_object_or_404(Quota, pk=pk), by=user_of(request))
    return redirect("pool-limits", quota.pool.name)


def _allowance(quota: Quota) -> str:
    limits = {"job": quota.max_jobs, "CPU": quota.max_cpus, "GPU": quota.max_gpus}
    return listed(
        [f"any number of {noun}s" if n is None else counted(n, noun) for noun, n in limits.items()]
    )


def _form_page(request: HttpRequest, form: BaseForm, pool: Pool, what: str) -> HttpResponse:
    back = reverse("pool-limits", args=[pool.name])
    return form_page(request, form, heading=f"Set a {what} in {pool}", button="Save", back=back)
