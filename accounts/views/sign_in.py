"""The ways in: single sign-on, a forgotten password, and the link that sets one."""

import logging
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse, reverse_lazy
from django.views.decorators.http import require_POST
from joserfc.errors import JoseError

from accounts.forms import ResetForm
from accounts.services import identities, users
from core.errors import REFUSALS, error_message
from core.pages import form_page, own_page, posted_data, public_url

log = logging.getLogger(__name__)

BACKEND = "django.contrib.auth.backends.ModelBackend"
NEXT_KEY, LINK_KEY = "sso_next", "sso_link"
PROVIDER_ERRORS = (AuthlibBaseError, JoseError, requests.RequestException)


@login_not_required
def password(request: HttpRequest) -> HttpResponse:
    context = {"provider": _provider_name(), "can_reset": bool(settings.EMAIL_URL)}
    view = auth_views.LoginView.as_view(template_name="accounts/login.html", extra_context=context)
    return view(request)  # type: ignore[return-value]


@login_not_required
def start(request: HttpRequest) -> HttpResponse:
    request.session[NEXT_KEY] = own_page(request, request.GET.get("next", ""))
    try:
        back = public_url(request) + reverse("sso-finish")
        to_provider: HttpResponse = _provider().authorize_redirect(request, back)
    except (*PROVIDER_ERRORS, *REFUSALS) as error:
        return _refuse(request, error)
    return to_provider


@require_POST
def link(request: HttpRequest) -> HttpResponse:
    """Have the next single sign-on in this browser join the user who is signed in."""
    request.session[LINK_KEY] = True
    page = render(request, "accounts/linking.html")
    # The content security policy lets no form's redirect leave this site.
    page["Refresh"] = f"0; url={reverse('sso-start')}?next={reverse('account')}"
    return page


@login_not_required
def finish(request: HttpRequest) -> HttpResponse:
    is_linking = request.session.pop(LINK_KEY, False)
    then = request.session.pop(NEXT_KEY, "/")
    link_to = request.user if is_linking and request.user.is_authenticated else None
    try:
        user, taken_name = identities.sign_in(_claims(request), link_to=link_to)
    except (*PROVIDER_ERRORS, *REFUSALS) as error:
        return _refuse(request, error)
    auth.login(request, user, BACKEND)
    if taken_name:
        messages.warning(
            request,
            f"The name {taken_name} is taken, so you are {user.username}. If you are {taken_name} "
            "too, sign in with that password before you submit a job, and link this sign-on on "
            "the page of your account.",
        )
    return redirect(then)


@login_not_required
def ask_for_reset(request: HttpRequest) -> HttpResponse:
    if not settings.EMAIL_URL:
        messages.warning(request, "This server sends no mail. Ask an admin for a link.")
        return redirect("login")
    if not (form := ResetForm(posted_data(request))).is_valid():
        heading = "Reset your password"
        return form_page(request, form, heading=heading, button="Mail me a link", back="login")
    users.mail_reset(form.cleaned_data["email"])
    messages.info(request, "If a user with a password has that address, a link is on its way.")
    return redirect("login")


class SetPassword(auth_views.PasswordResetConfirmView):
    template_name = "accounts/set_password.html"
    extra_context = {"heading": "Choose a password", "button": "Set password"}
    post_reset_login, post_reset_login_backend = True, BACKEND
    success_url = reverse_lazy("overview")

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None


def _provider_name() -> str:
    return settings.SHUNTER_OIDC_NAME if settings.SHUNTER_OIDC_ISSUER else ""


def _provider() -> Any:
    if not (issuer := identities.issuer()):
        raise PermissionDenied("It is not set up on this server.")
    scope = " ".join(dict.fromkeys(["openid", *settings.SHUNTER_OIDC_SCOPES]))
    return OAuth().register(
        "provider",
        client_id=settings.SHUNTER_OIDC_CLIENT_ID,
        client_secret=settings.SHUNTER_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "default_timeout": 10},
    )


def _claims(request: HttpRequest) -> identities.Claims:
    """Return the checked ID token's claims, over those that only the userinfo endpoint gives."""
    provider = _provider()
    token = provider.authorize_access_token(request)
    if not (claims := token.get("userinfo")):
        raise PermissionDenied("The provider sent no ID token.")
    if claims["iss"].rstrip("/") != identities.issuer():
        raise PermissionDenied(f"The provider calls itself {claims['iss']}.")
    if "userinfo_endpoint" not in provider.server_metadata:
        return dict(claims)
    if (more := provider.userinfo(token=token)).get("sub") != claims["sub"]:
        raise PermissionDenied("The provider named two different people.")
    return {**more, **claims}


def _refuse(request: HttpRequest, error: Exception) -> HttpResponse:
    log.warning("A single sign-on failed: %r", error)
    if isinstance(error, requests.RequestException):
        why = "The provider cannot be reached. The server's log has more."
    elif isinstance(error, REFUSALS):
        why = error_message(error)
    else:  # The description comes from the URL, in which anyone could have put any words.
        why = "The provider refused, or its answer was not valid. The server's log has more."
    messages.error(request, f"Single sign-on failed. {why}")
    return redirect("account" if request.user.is_authenticated else "login")
