from typing import Protocol

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest


class Owned(Protocol):
    @property
    def owner_id(self) -> int | None: ...


def user_of(request: HttpRequest) -> User:
    """Return the signed-in user. Middleware or a permission class has already required one."""
    assert isinstance(request.user, User)
    return request.user


def is_admin(user: User) -> bool:
    return user.is_staff or user.is_superuser


def require_admin(user: User, to: str) -> None:
    if not is_admin(user):
        raise PermissionDenied(f"Only an admin may {to}.")


def require_superuser(user: User, to: str) -> None:
    if not user.is_superuser:
        raise PermissionDenied(f"Only a superuser may {to}.")


def may_manage(user: User, row: Owned) -> bool:
    """Whether they may change a job, dataset or topology, and see what only its owner may."""
    return row.owner_id == user.pk or is_admin(user)
