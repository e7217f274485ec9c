"""The calls that node workers make. shunter/common/node_protocol.py declares their bodies."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import AnonymousUser
from django.core import exceptions as django_errors
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.views.decorators.csrf import csrf_exempt
from rest_framework import status
from rest_framework.exceptions import (
    AuthenticationFailed,
    ParseError,
    PermissionDenied,
    ValidationError,
)
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.access import require_admin, user_of
from core.api.authentication import BearerAuthentication, TokenAuthentication
from core.secrets import digest
from core.validators import validate_name
from profiling.api import write
from profiling.services.writers import SampleWriter
from scheduler.executors.worker import reports
from scheduler.executors.worker.samples import NodeWriter
from scheduler.models import JoinToken, Node, Pool
from scheduler.models.validators import validate_labels
from scheduler.services import membership
from shunter.common.node_protocol import (
    UNKNOWN_JOIN_TOKEN,
    UNKNOWN_NODE_TOKEN,
    VERSION,
    VERSION_HEADER,
    JoinReply,
    JoinRequest,
    Report,
)

T = TypeVar("T")


class JoinAuthentication(TokenAuthentication):
    """Accepts a pool's join token, or an admin's API token."""

    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        valid = JoinToken.objects.filter(expires_at__gt=timezone.now(), created_by__is_active=True)
        if token := valid.filter(digest=digest(key)).first():
            return token.created_by, token
        try:
            return super().authenticate_credentials(key)
        except AuthenticationFailed:
            raise AuthenticationFailed(UNKNOWN_JOIN_TOKEN) from None


class NodeAuthentication(BearerAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        if node := membership.node_with(key):
            return AnonymousUser(), node
        raise AuthenticationFailed(UNKNOWN_NODE_TOKEN)


class IsNode(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        return isinstance(request.auth, Node)


class ProtocolView(APIView):
    """Refuses a newer worker, and marks each response so that a node can tell it from a proxy's."""

    schema = None

    @property
    def default_response_headers(self) -> dict[str, str]:
        return super().default_response_headers | {VERSION_HEADER: str(VERSION)}

    def validated_body(self, body_type: type[T]) -> T:
        version = self.request.headers.get(VERSION_HEADER, "1")
        if version not in map(str, range(1, VERSION + 1)):
            raise ParseError(
                f"This worker speaks version {version[:20]} of the node protocol, and the server "
                f"only up to version {VERSION}. Upgrade the server before its workers."
            )
        try:
            return msgspec.convert(self.request.data, body_type)
        except msgspec.ValidationError as error:
            raise ValidationError({_field_of(error): [str(error)]}) from None
        except UnicodeEncodeError as error:
            raise ParseError(f"{error.object[:50]!a} is not valid Unicode.") from None


class Join(ProtocolView):
    authentication_classes = [JoinAuthentication]

    def post(self, request: Request) -> Response:
        require_admin(user_of(request), "let machines join a pool")
        body = self.validated_body(JoinRequest)
        if (pool := Pool.objects.filter(name=body["pool"]).first()) is None:
            raise ValidationError({"pool": [f"There is no pool called {body['pool']!r}."]})
        _validate("name", validate_name, body["name"])
        _validate("hardware", validate_labels, body["hardware"].get("reported_labels", []))
        if isinstance(request.auth, JoinToken) and request.auth.pool != pool:
            raise PermissionDenied(f"This join token is for the pool {request.auth.pool}.")
        token = membership.join(pool=pool, name=body["name"], hardware=body["hardware"])
        return Response(JoinReply(token=token), status.HTTP_201_CREATED)


class Sync(ProtocolView):
    authentication_classes = [NodeAuthentication]
    permission_classes = [IsNode]

    def post(self, request: Request) -> Response:
        report = self.validated_body(Report)
        _validate("hardware", validate_labels, report["hardware"].get("reported_labels", []))
        assert isinstance(request.auth, Node)
        reply = reports.sync(request.auth, report)
        reply["heartbeat_timeout_s"] = settings.SHUNTER_HEARTBEAT_TIMEOUT_S
        reply["in_reply_to"] = report["run"], report["sequence"]
        return Response(reply)


@method_decorator([csrf_exempt, login_not_required], name="dispatch")
class Write(write.Write):
    def writer_with(self, secret: str) -> SampleWriter | None:
        node = membership.node_with(secret)
        return NodeWriter(node) if node else super().writer_with(secret)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().dispatch(request, *args, **kwargs)
        response[VERSION_HEADER] = str(VERSION)
        return response


def _field_of(error: msgspec.ValidationError) -> str:
    """Find the top-level field in the error's message, which is where msgspec gives the path."""
    found = re.search(r"at `\$\.(\w+)[^`]*`$|required field `(\w+)`$", str(error))
    return found[1] or found[2] if found else "non_field_errors"


def _validate(field: str, validator: Callable[[Any], None], value: object) -> None:
    """Apply one of the models' rules, which the protocol does not know."""
    try:
        validator(value)
    except django_errors.ValidationError as error:
        raise ValidationError({field: error.messages}) from None
