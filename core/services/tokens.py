from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from core.access import require_admin
from core.errors import Conflict
from core.models import Token
from core.secrets import digest, new_secret

# Noting every use would turn each read of the API into a write.
LAST_USED_RESOLUTION = timedelta(minutes=5)


def issue(*, user: User, name: str, read_only: bool = False) -> str:
    secret = new_secret("api")
    Token.objects.create(
        user=user, name=name, read_only=read_only, digest=digest(secret), ending=secret[-4:]
    )
    return secret


def accept(*, user: User, name: str, digest: str, ending: str) -> None:
    """Let a secret that a client has made for itself act as the user."""
    fields = {"user": user, "name": name, "ending": ending}
    if not Token.objects.get_or_create(digest=digest, defaults=fields)[1]:
        raise Conflict("That login has been approved already.")


def revoke(token: Token, *, by: User) -> None:
    if token.user_id != by.pk:
        require_admin(by, "revoke another user's token")
    token.delete()


def use(secret: str, *, only_to_read: bool = False) -> Token | None:
    try:
        token = Token.objects.select_related("user").get(digest=digest(secret))
    except Token.DoesNotExist:
        return None
    if not token.user.is_active:
        return None
    if token.read_only and not only_to_read:
        raise PermissionDenied("This token is limited to reading.")
    record_use(token)
    return token


def record_use(token: Any) -> None:
    """Record that a token was used. It may be of any model that has `last_used_at`."""
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_RESOLUTION:
        type(token).objects.filter(pk=token.pk).update(last_used_at=now)
