"""From an OpenID provider's claims to a user, their groups and their Unix account."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.validators import validate_email
from django.db import transaction

from accounts.models import Identity
from accounts.services import users
from core.access import require_superuser
from core.errors import Conflict, error_message
from core.words import listed
from scheduler.models import UnixAccount

Claims = Mapping[str, Any]


@transaction.atomic
def user_for(claims: Claims, *, link_to: User | None = None) -> User:
    """Return the identity's user, up to date. A new identity gets `link_to`, or else a new user."""
    groups = _groups(claims)
    if (allowed := settings.SHUNTER_OIDC_ALLOWED_GROUPS) and not set(allowed) & set(groups):
        raise PermissionDenied(f"Only members of {listed(allowed)} may sign in.")
    who = {"issuer": claims["iss"], "subject": claims["sub"]}
    identity = Identity.objects.filter(**who).select_related("user").first()
    identity = identity or Identity(**who, user=link_to or _new_user(claims))
    if link_to and identity.user != link_to:
        raise Conflict(f"That sign-in already belongs to the user {identity.user.username}.")
    if not identity.user.is_active:
        raise PermissionDenied("Your account is deactivated. Ask an admin.")
    _follow_name_and_address(identity.user, claims)
    _follow_groups(identity, groups)
    _follow_account(identity, claims)
    identity.save()
    return identity.user


def unlink(identity: Identity, *, by: User) -> None:
    require_superuser(by, "unlink an identity")
    identity.delete()


def _new_user(claims: Claims) -> User:
    """Make a user under the name that is claimed or, if anyone has that, under a numbered one."""
    claimed = _text(claims, "preferred_username") or _text(claims, "email").partition("@")[0]
    stem = re.sub(r"[^\w.@+-]", "", claimed, flags=re.ASCII).strip(".")[:140] or "user"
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


def _follow_groups(identity: Identity, claimed: list[str]) -> None:
    memberships = identity.user.groups
    by_hand = set(memberships.exclude(name__in=identity.groups).values_list("name", flat=True))
    memberships.set(users.groups_called(sorted(by_hand.union(claimed))))
    identity.groups = sorted(set(claimed) - by_hand)


def _follow_account(identity: Identity, claims: Claims) -> None:
    if not settings.SHUNTER_OIDC_ACCOUNT_CLAIM:
        return
    UnixAccount.objects.filter(user=identity.user, name=identity.account).delete()
    identity.account = _text(claims, settings.SHUNTER_OIDC_ACCOUNT_CLAIM)
    if identity.account:
        try:
            users.set_unix_account(identity.user, identity.account)
        except ValidationError as error:
            claimed = f"The provider gives you the Unix account {identity.account[:70]!r}."
            raise PermissionDenied(f"{claimed} {error_message(error)}") from None


def _groups(claims: Claims) -> list[str]:
    claimed = claims.get(settings.SHUNTER_OIDC_GROUPS_CLAIM) or []
    names = claimed if isinstance(claimed, list) else [claimed]
    return [name for name in map(str, names) if name and name.isprintable() and len(name) <= 150]


def _text(claims: Claims, name: str) -> str:
    return "".join(filter(str.isprintable, str(claims.get(name) or "")))
