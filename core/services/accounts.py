import secrets

from django.contrib.auth.models import User

from core.errors import Conflict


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
