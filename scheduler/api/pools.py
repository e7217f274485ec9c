from typing import Any

from django.contrib.auth.models import Group
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from core.access import is_admin, user_of
from core.api.serializers import ByName, ChoiceField, ListField, RefusesUnknownFields
from core.api.views import METHODS, AdminsWrite
from core.validators import NAME_PATTERN
from scheduler.api.authentication import ALSO_JOBS
from scheduler.api.serializers import one_line
from scheduler.models import Cluster, Pool
from scheduler.models.pools import SETTINGS
from scheduler.models.validators import MAX_NAMESPACES
from scheduler.services import pools
from topology.models import Topology


class PoolSerializer(RefusesUnknownFields, serializers.ModelSerializer[Pool]):
    groups = ByName(queryset=Group.objects.all(), many=True, required=False)
    topology = ByName(queryset=Topology.objects.all(), required=False, allow_null=True)
    cluster = ByName(queryset=Cluster.objects.exclude(name=""), required=False, allow_null=True)
    runs_commands = serializers.BooleanField(source="kind.runs_commands", read_only=True)
    places_jobs = serializers.BooleanField(source="kind.places_jobs", read_only=True)
    controls_processes = serializers.BooleanField(source="kind.controls_processes", read_only=True)
    runs_images = serializers.BooleanField(source="kind.runs_images", read_only=True)
    namespaces = ListField(child=serializers.CharField(), required=False, max_length=MAX_NAMESPACES)
    namespace_owners = serializers.DictField(child=serializers.CharField(), required=False)
    response_marker = "cycled_at"
    serializer_choice_field = ChoiceField

    class Meta:
        model = Pool
        fields = [
            *SETTINGS,
            *("runs_commands", "places_jobs", "controls_processes", "runs_images"),
            *("is_demo", "cycled_at", "cycle_error", "paused"),
        ]
        validators: list[Any] = []
        extra_kwargs = {
            name: {"validators": [one_line]} for name in ("kubeconfig", "context", "node_selector")
        }

    def to_representation(self, instance: Pool) -> dict[str, Any]:
        shown = super().to_representation(instance)
        if is_admin(user_of(self.context["request"])):
            return shown
        return shown | {"kubeconfig": "", "context": "", "namespace_owners": {}}


class JoinTokenSerializer(serializers.Serializer[Any]):
    token = serializers.CharField()
    expires_at = serializers.DateTimeField()


class PoolViewSet(ModelViewSet[Pool]):
    queryset = Pool.objects.select_related("topology", "cluster").prefetch_related("groups")
    serializer_class = PoolSerializer
    authentication_classes = ALSO_JOBS
    permission_classes = [AdminsWrite]
    http_method_names = METHODS
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN

    def perform_create(self, serializer: serializers.BaseSerializer[Pool]) -> None:
        serializer.instance = pools.create(by=user_of(self.request), **serializer.validated_data)

    def perform_update(self, serializer: serializers.BaseSerializer[Pool]) -> None:
        changes, by = serializer.validated_data, user_of(self.request)
        serializer.instance = pools.change(self.get_object(), by=by, **changes)

    def perform_destroy(self, instance: Pool) -> None:
        pools.delete(instance, by=user_of(self.request))

    @extend_schema(request=None, responses={201: JoinTokenSerializer})
    @action(["post"], detail=True, url_path="join-token")
    def join_token(self, request: Request, name: str) -> Response:
        """Make a token with which machines can join this pool."""
        token, secret = pools.issue_join_token(self.get_object(), by=user_of(request))
        shown = JoinTokenSerializer({"token": secret, "expires_at": token.expires_at})
        return Response(shown.data, status.HTTP_201_CREATED)
