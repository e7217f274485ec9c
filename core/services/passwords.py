import secrets

from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from core.errors import Conflict
from core.pages import site_url


def first_admin() -> User | None:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()


def create_admin(*, username: str = "admin") -> tuple[User, str]:
    """Create a superuser, and return them with their generated password."""
    if User.objects.filter(username=username).exists():
        raise Conflict(
            f"There is no active superuser, and the name {username!r} is taken. "
            "Run `shunter manage createsuperuser`."
        )
    password = secrets.token_urlsafe(12)
    return User.objects.create_superuser(username, password=password), password


def reset_password(user: User) -> str:
    password = secrets.token_urlsafe(12)
    user.set_password(password)
    user.save(update_fields=["password"])
    return password


def password_link(user: User) -> str:
    """Return a link that sets the user's password. It works once, within three days."""
    who = urlsafe_base64_encode(str(user.pk).encode())
    return site_url() + reverse(
        "password-set", args=[who, default_token_generator.make_token(user)]
    )
