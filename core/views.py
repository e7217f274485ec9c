from django.contrib import messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.messages.views import SuccessMessageMixin
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse, reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from core import repeats
from core.access import user_of
from core.forms import TokenForm
from core.outages import RETRY_AFTER_S
from core.pages import own_page, posted_data, public_url
from core.services import pulses, tokens


@login_not_required
@never_cache
def health(request: HttpRequest) -> JsonResponse:
    try:
        status = "ok" if pulses.scheduler_is_running() else "the scheduler is not running"
    except Error:
        status = "the database does not answer"
    if status == "ok":
        return JsonResponse({"status": status})
    return JsonResponse({"status": status}, status=503, headers={"Retry-After": str(RETRY_AFTER_S)})


@never_cache
def token_list(request: HttpRequest) -> HttpResponse:
    user, secret = user_of(request), None
    form = TokenForm(posted_data(request))
    if form.is_valid():
        secret = tokens.issue(user=user, **form.cleaned_data)
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": user.tokens.all()}
    page = render(request, "core/tokens.html", context | {"url": public_url(request)})
    return repeats.in_place(page, then="tokens") if secret else page


@require_POST
def token_revoke(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(user_of(request).tokens, pk=pk)
    tokens.revoke(token, by=user_of(request))
    messages.success(request, f"The token {token} no longer works.")
    return redirect("tokens")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answer a form whose CSRF token is wrong, which signing in from another tab causes."""
    if getattr(request, "htmx", False):
        return render(request, "core/signed_out.html")
    is_sign_in = request.path in (reverse("login"), reverse("admin:login"))
    if is_sign_in and request.user.is_authenticated:
        messages.info(request, f"You have signed in from another tab, as {request.user.username}.")
        return redirect(own_page(request, request.POST.get("next", "")))
    back = own_page(request, request.headers.get("Referer", ""))
    return render(request, "core/stale_form.html", {"back": back}, status=403)


class PasswordChange(SuccessMessageMixin, auth_views.PasswordChangeView):  # type: ignore[type-arg]
    template_name = "core/form_page.html"
    extra_context = {"heading": "Change your password", "button": "Change password"}
    success_url = reverse_lazy("overview")
    success_message = "Your password is changed."
