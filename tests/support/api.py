from rest_framework.test import APIClient

from core.services import tokens


class Api(APIClient):
    """Calls /api/v1/ with a real token: a user's new one, or any secret."""

    def __init__(self, who):
        super().__init__()
        secret = who if isinstance(who, str) else tokens.issue(user=who, name="test")
        self.credentials(HTTP_AUTHORIZATION=f"Bearer {secret}")

    def generic(self, method, path, *args, **kwargs):
        path = path if path.startswith(("/", "http")) else f"/api/v1/{path}"
        return super().generic(method, path, *args, **kwargs)
