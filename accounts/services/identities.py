"""From an OpenID provider's claims to a user, their groups and their Unix account."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.validators import validate_email
from django.db import transaction

from accounts.models import Identity
from accounts.services import users
from core.access import is_admin, require_superuser
from core.errors import Conflict, error_message
from core.words import listed
from scheduler.models import UnixAccount

Claims = Mapping[str, Any]


class SignIn(NamedTuple):
    user: User
    taken_name: str = ""
    """The name that a new user would have had, if someone else has it."""


def sign_in(claims: Claims, *, link_to: User | None = None) -> SignIn:
    """Find the identity's user, up to date. A new identity gets `link_to`, or else a new user."""
    who = {"issuer": issuer(), "subject": claims["sub"]}
    known = Identity.objects.filter(**who).select_related("user").first()
    groups = _groups(claims)
    if (allowed := settings.SHUNTER_OIDC_ALLOWED_GROUPS) and not set(allowed) & set(groups):
        if known:
            _take_back(known)
            users.revoke_tokens(known.user)
        raise PermissionDenied(f"Only members of {listed(allowed)} may sign in.")
    if known and not known.user.is_active:
        raise PermissionDenied("Your account is deactivated. Ask an admin.")
    with transaction.atomic():
        if known and link_to and known.user != link_to:
            _move(known, link_to)
        identity = known or Identity.objects.create(**who, user=link_to or _new_user(claims))
        _follow_name_and_address(identity.user, claims)
        _follow_groups(identity, groups)
        if claim := settings.SHUNTER_OIDC_ACCOUNT_CLAIM:
            _follow_account(identity, _text(claims, claim))
    is_numbered = not (known or link_to) and identity.user.username != _claimed_name(claims)
    return SignIn(identity.user, _claimed_name(claims) if is_numbered else "")


def issuer() -> str:
    return str(settings.SHUNTER_OIDC_ISSUER.rstrip("/"))


def assign(user: User, subject: str) -> None:
    """Say who a user is to the provider, before they first sign in."""
    if not issuer():
        raise ValidationError({"oidc_subject": "Single sign-on is not set up."})
    if not (subject.isprintable() and len(subject) <= 255):
        raise ValidationError({"oidc_subject": "Give one line of at most 255 characters."})
    identity, _ = Identity.objects.get_or_create({"user": user}, issuer=issuer(), subject=subject)
    if identity.user != user:
        raise ValidationError({"oidc_subject": f"It belongs to {identity.user.username}."})


@transaction.atomic
def unlink(identity: Identity, *, by: User) -> None:
    require_superuser(by, "unlink an identity")
    _take_back(identity)
    identity.delete()


def _move(identity: Identity, to: User) -> None:
    """Give the identity to another user, and deactivate the unused one that its sign-on made."""
    if (stray := identity.user).has_usable_password() or stray.jobs.exists() or is_admin(stray):
        raise Conflict(f"That sign-in already belongs to the user {stray.username}.")
    _take_back(identity)
    users.revoke_tokens(stray)
    User.objects.filter(pk=stray.pk).update(is_active=False)
    identity.user = to
    identity.save(update_fields=["user"])


def _take_back(identity: Identity) -> None:
    _follow_groups(identity, [])
    _follow_account(identity, "")


def _claimed_name(claims: Claims) -> str:
    claimed = _text(claims, "preferred_username") or _text(claims, "email").partition("@")[0]
    return re.sub(r"[^\w.@+-]", "", claimed, flags=re.ASCII).strip(".")[:140] or "user"


def _new_user(claims: Claims) -> User:
    """Make a user under the name that is claimed or, if anyone has that, under a numbered one."""
    stem = _claimed_name(claims)
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    free = (name for name in names if not User.objects.filter(username__iexact=name).exists())
    return User.objects.create_user(next(free))


def _follow_name_and_address(user: User, claims: Claims) -> None:
    user.first_name = _text(claims, "given_name")[:150] or user.first_name
    user.last_name = _text(claims, "family_name")[:150] or user.last_name
    # Some providers never say whether an address is verified.
    if claims.get("email_verified", True) in (True, "true"):
        with suppress(ValidationError):
            validate_email(address := _text(claims, "email")[:254])
            user.email = address
    user.save(update_fields=["first_name", "last_name", "email"])


def _follow_groups(identity: Identity, names: list[str]) -> None:
    by_hand = set(identity.user.groups.all()) - set(identity.groups.all())
    claimed = set(users.groups_called(names))
    identity.user.groups.set(by_hand | claimed)
    identity.groups.set(claimed - by_hand)


def _follow_account(identity: Identity, name: str) -> None:
    UnixAccount.objects.filter(user=identity.user, name=identity.account).delete()
    if name:
        try:
            users.set_unix_account(identity.user, name)
        except ValidationError as error:
            claimed = f"The provider gives you the Unix account {name[:70]!r}."
            raise PermissionDenied(f"{claimed} {error_message(error)}") from None
    identity.account = name
    identity.save(update_fields=["account"])


def _groups(claims: Claims) -> list[str]:
    claimed = claims.get(settings.SHUNTER_OIDC_GROUPS_CLAIM) or []
    names = claimed if isinstance(claimed, list) else [claimed]
    return [name for name in map(str, names) if name and name.isprintable() and len(name) <= 150]


def _text(claims: Claims, name: str) -> str:
    return "".join(filter(str.isprintable, str(claims.get(name) or "")))
