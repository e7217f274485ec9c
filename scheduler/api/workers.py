"""The calls that node workers make. shunter/node/protocol.py describes their bodies."""

import base64
from typing import Any, get_args

from django.contrib.auth.models import AnonymousUser
from django.utils import timezone
from rest_framework import serializers, status
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.access import require_admin, user_of
from core.api.authentication import BearerAuthentication, TokenAuthentication
from core.api.serializers import ByName
from core.secrets import digest
from core.validators import MAX_INT, validate_name
from profiling.api import write
from profiling.services.writers import Writer
from scheduler.executors import worker
from scheduler.models import JoinToken, Node, Pool
from scheduler.models.validators import MAX_GPUS, validate_labels
from scheduler.services.profiles import NodeWriter
from shunter.common.node_protocol import Outcome


class JoinAuthentication(TokenAuthentication):
    """A pool's join token, or an admin's API token."""

    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        valid = JoinToken.objects.filter(expires_at__gt=timezone.now(), created_by__is_active=True)
        if token := valid.filter(digest=digest(key)).first():
            return token.created_by, token
        try:
            return super().authenticate_credentials(key)
        except AuthenticationFailed:
            raise AuthenticationFailed("This join token is unknown, expired or revoked.") from None


class NodeAuthentication(BearerAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        if node := worker.node_with(key):
            return AnonymousUser(), node
        raise AuthenticationFailed("This node's token is no longer known. Join the pool again.")


class IsNode(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        return isinstance(request.auth, Node)


class HardwareSerializer(serializers.Serializer[Any]):
    cpus = serializers.IntegerField(min_value=1, max_value=MAX_INT)
    memory_mb = serializers.IntegerField(min_value=0, max_value=MAX_INT)
    gpus = serializers.IntegerField(min_value=0, max_value=MAX_GPUS)
    is_root = serializers.BooleanField()
    reported_labels = serializers.JSONField(required=False, validators=[validate_labels])
    address = serializers.CharField(required=False, allow_blank=True, max_length=255)


class JoinSerializer(serializers.Serializer[Any]):
    pool = ByName(queryset=Pool.objects.all())
    name = serializers.CharField(max_length=128, validators=[validate_name])
    hardware = HardwareSerializer()


class EndingSerializer(serializers.Serializer[Any]):
    outcome = serializers.ChoiceField(get_args(Outcome))
    exit_code = serializers.IntegerField(allow_null=True, min_value=0, max_value=255)
    signal = serializers.IntegerField(allow_null=True, min_value=1, max_value=127)
    detail = serializers.CharField(allow_blank=True, max_length=5000)
    at = serializers.FloatField()


class Base64Field(serializers.Field[str, str, str, Any]):
    def to_internal_value(self, data: str) -> str:
        try:
            base64.b64decode(data, validate=True)
        except (TypeError, ValueError):
            raise serializers.ValidationError("This is not base64.") from None
        return data


class AttemptSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(max_length=32)
    ending = EndingSerializer(allow_null=True)
    output_offset = serializers.IntegerField(min_value=0, max_value=2**62)
    output = Base64Field()


class ReportSerializer(serializers.Serializer[Any]):
    run = serializers.CharField(max_length=32)
    sequence = serializers.IntegerField(min_value=0, max_value=2**62)
    now = serializers.FloatField()
    hardware = HardwareSerializer()
    listens = serializers.BooleanField()
    fault = serializers.CharField(allow_blank=True, max_length=5000)
    attempts = AttemptSerializer(many=True)


class Join(APIView):
    authentication_classes = [JoinAuthentication]
    schema = None

    def post(self, request: Request) -> Response:
        require_admin(user_of(request), "let machines join a pool")
        given = JoinSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        if (
            isinstance(request.auth, JoinToken)
            and request.auth.pool != given.validated_data["pool"]
        ):
            raise PermissionDenied(f"This join token is for the pool {request.auth.pool}.")
        return Response({"token": worker.join(**given.validated_data)}, status.HTTP_201_CREATED)


class Sync(APIView):
    authentication_classes = [NodeAuthentication]
    permission_classes = [IsNode]
    schema = None

    def post(self, request: Request) -> Response:
        given = ReportSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        assert isinstance(request.auth, Node)
        return Response(worker.sync(request.auth, given.validated_data))


class Write(write.Write):
    def writer_with(self, secret: str) -> Writer | None:
        node = worker.node_with(secret)
        return NodeWriter(node) if node else super().writer_with(secret)
