"""A user's pages about themselves."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.forms import ApprovalForm
from core.access import user_of
from core.pages import refusals_as_messages
from core.services import tokens


def account(request: HttpRequest) -> HttpResponse:
    issuer = settings.SHUNTER_OIDC_ISSUER
    can_link = bool(issuer) and not user_of(request).identities.exists()
    context = {"can_link": can_link, "provider": settings.SHUNTER_OIDC_NAME}
    return render(request, "accounts/account.html", context)


def approve_login(request: HttpRequest) -> HttpResponse:
    """Accept the token that `shunter login` has made. Only its digest comes here."""
    if not (form := ApprovalForm(request.GET)).is_valid():
        messages.error(request, "That link is cut short. Copy all of it from the terminal.")
        return redirect("tokens")
    if request.method != "POST":
        return render(request, "accounts/approve.html", form.cleaned_data)
    with refusals_as_messages(request):
        tokens.accept(user=user_of(request), **form.cleaned_data)
        messages.success(request, "Approved. You can go back to the terminal.")
    return redirect("tokens")
