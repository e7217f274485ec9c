"""Making, changing and deactivating users. Only a superuser may, since users decide who is who."""

from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils import timezone

from core.access import require_superuser
from core.errors import Conflict
from core.services.passwords import password_link
from core.words import counted
from notifications import emails
from notifications.models import Delivery
from notifications.services import outbox
from scheduler.models import Job, JoinToken, UnixAccount
from scheduler.services import bulk

RESET_INTERVAL_S = 600
"""Anyone can ask for a reset, so a user gets at most one mail in each such period."""


class TheirJobs(models.TextChoices):
    KEEP = "keep", "Let running jobs finish, and keep queued ones, which cannot start"
    CANCEL_QUEUED = "cancel_queued", "Let running jobs finish, and cancel queued ones"
    CANCEL = "cancel", "Cancel them all"


def create(*, by: User, username: str, **fields: Any) -> User:
    """Make a user who has no password until they follow an invitation."""
    if User.objects.filter(username__iexact=username).exists():
        raise ValidationError({"username": f"The name {username} is taken."})
    (user := User(username=username)).set_unusable_password()
    return change(user, by=by, **fields)


@transaction.atomic
def change(
    user: User,
    *,
    by: User,
    groups: Iterable[Group] | None = None,
    unix_account: str | None = None,
    **fields: Any,
) -> User:
    require_superuser(by, "manage users")
    if fields.get("username", user.username) != user.username:
        raise ValidationError({"username": "This cannot change, since usage is kept under it."})
    if user.is_superuser and fields.get("is_staff") is False:
        raise ValidationError("A superuser is always an admin. Change that on the admin site.")
    for name, value in fields.items():
        setattr(user, name, value)
    user.full_clean(exclude=["password"])
    user.save()
    if groups is not None:
        user.groups.set(groups)
    if unix_account is not None:
        set_unix_account(user, unix_account)
    return user


def set_unix_account(user: User, name: str) -> None:
    """Map the user to an account or, with an empty name, to none."""
    if not name:
        UnixAccount.objects.filter(user=user).delete()
        return
    try:
        UnixAccount(name=name).full_clean(exclude=["user"])
    except ValidationError as error:
        raise ValidationError({"unix_account": error.messages}) from None
    UnixAccount.objects.update_or_create(user=user, defaults={"name": name})


def groups_called(names: Iterable[str]) -> list[Group]:
    """Return the groups, and make those that are missing."""
    for name in (names := list(names)):
        try:
            Group(name=name).clean_fields()
        except ValidationError as error:
            raise ValidationError({"groups": error.messages}) from None
    return [Group.objects.get_or_create(name=name)[0] for name in names]


def invite(user: User, *, by: User) -> tuple[str, bool]:
    """Return a link at which the user chooses a password, and whether it is mailed to them too."""
    require_superuser(by, "invite users")
    if not user.is_active:
        raise Conflict(f"{user.username} is deactivated.")
    if is_mailed := bool(settings.EMAIL_URL and user.email):
        summary = f"{by.username} has invited you"
        outbox.add([Delivery(key=str(uuid4()), user=user, type=emails.INVITED, summary=summary)])
    return password_link(user), is_mailed


def mail_reset(address: str) -> None:
    """Mail a link to each user at the address who has a password to forget."""
    period = int(timezone.now().timestamp()) // RESET_INTERVAL_S
    outbox.add(
        Delivery(
            key=f"reset:{user.pk}:{period}",
            user=user,
            type=emails.RESET,
            summary="Someone asked to reset your password",
        )
        for user in User.objects.filter(email__iexact=address, is_active=True)
        if user.has_usable_password()
    )


@transaction.atomic
def deactivate(user: User, *, by: User, jobs: str = "") -> None:
    """End a user's access. If they have active jobs, `jobs` must say what becomes of those."""
    require_superuser(by, "deactivate users")
    if user == by:
        raise Conflict("You cannot deactivate yourself.")
    theirs = Job.objects.filter(owner=user)
    if not jobs and (count := theirs.active().count()):
        has = f"{user.username} has {counted(count, 'active job')}"
        raise ValidationError({"jobs": f"{has}. Choose one of {', '.join(TheirJobs.values)}."})
    user.is_active = False
    user.save(update_fields=["is_active"])
    revoke_tokens(user)
    if jobs in (TheirJobs.CANCEL, TheirJobs.CANCEL_QUEUED):
        bulk.apply("cancel", theirs if jobs == TheirJobs.CANCEL else theirs.queued(), by=by)


def revoke_tokens(user: User) -> None:
    """Delete them, so that they do not work again if the user comes back."""
    user.tokens.all().delete()
    JoinToken.objects.filter(created_by=user).delete()


def activate(user: User, *, by: User) -> None:
    require_superuser(by, "activate users")
    user.is_active = True
    user.save(update_fields=["is_active"])
