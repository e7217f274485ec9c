from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest


def user_of(request: HttpRequest) -> User:
    """The signed-in user, for whom middleware or a permission class has already asked."""
    assert isinstance(request.user, User)
    return request.user


def is_admin(user: User) -> bool:
    return user.is_staff or user.is_superuser


def require_admin(user: User, to: str) -> None:
    if not is_admin(user):
        raise PermissionDenied(f"Only an admin may {to}.")
