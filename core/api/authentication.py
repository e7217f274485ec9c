from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from core.services import tokens


class BearerAuthentication(authentication.TokenAuthentication):
    """Reads `Authorization: Bearer TOKEN`. A subclass says whose token it is."""

    keyword = "Bearer"


class TokenAuthentication(BearerAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        self.is_reading = request.method in SAFE_METHODS  # Each request gets its own instance.
        return super().authenticate(request)

    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        if token := tokens.use(key, only_to_read=self.is_reading):
            return token.user, token
        raise AuthenticationFailed("This is not an API token, or it has been revoked.")


class TokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
