from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from core.access import is_admin, user_of
from core.api import ignored
from core.api.serializers import ByName, RefusesUnknownFields, one_or_many
from core.api.views import METHODS, AdminsWrite
from scheduler.api.authentication import ALSO_JOBS, pool_of_calling_job, require_own_pool
from scheduler.api.fields import LabelsField, OptionalChoiceField, PairsField
from scheduler.models import Node, Pool
from scheduler.models.nodes import Confinement
from scheduler.queries import attributes
from scheduler.queries.filters import NodeFilter
from scheduler.services import nodes, rigs


class NodeSerializer(RefusesUnknownFields, serializers.ModelSerializer[Node]):
    pool = ByName(queryset=Pool.objects.all())
    name = serializers.CharField(help_text="On creation, a hostlist makes many nodes.")
    labels = LabelsField(required=False)
    reported_labels = LabelsField(read_only=True, help_text="Those that its worker was given.")
    attributes = PairsField(
        required=False, allow_null=True, help_text="Null but to admins and its current holder."
    )
    confinement = OptionalChoiceField(Confinement.choices)
    foreign_gpus = serializers.ListField(child=serializers.IntegerField(), read_only=True)

    class Meta:
        model = Node
        fields = [
            *("id", "pool", "name", "cpus", "memory_mb", "gpus", "labels", "reported_labels"),
            *("address", "state", "drained", "fault", "outdated", "last_seen_at"),
            *("drain_reason", "resumed_at", "suspect", "quarantined", "resetting_until"),
            *("attributes", "confinement", "foreign_gpus"),
        ]
        validators: list[Any] = []

    def validate_attributes(self, given: dict[str, str] | None) -> dict[str, str]:
        return given or {}

    def to_representation(self, instance: Node) -> dict[str, Any]:
        shown = super().to_representation(instance)
        shown["suspect"] &= instance.pool.quarantine
        if not instance.is_resetting:
            shown["resetting_until"] = None
        if not (is_admin(self.context["request"].user) or instance.pk in self._held):
            shown["attributes"] = None
        return shown

    @cached_property
    def _held(self) -> set[int]:
        request = self.context["request"]
        return (
            set() if pool_of_calling_job(request) else attributes.ids_of_rigs_held_by(request.user)
        )


class DrainSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=nodes.MAX_REASON_LENGTH,
        help_text="Anyone sees it.",
    )


class NodeViewSet(ModelViewSet[Node]):
    queryset = Node.objects.select_related("pool")
    serializer_class = NodeSerializer
    authentication_classes = ALSO_JOBS
    permission_classes = [AdminsWrite]
    http_method_names = METHODS
    filterset_class = NodeFilter

    @extend_schema(responses={201: one_or_many(NodeSerializer)})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """The answer to a plain name is the node, and to any other hostlist a list of nodes."""
        given = self.get_serializer(data=request.data)
        given.is_valid(raise_exception=True)
        added = nodes.add(by=user_of(request), **given.validated_data)
        plain = added[0].name == given.validated_data["name"]
        shown = self.get_serializer(added[0] if plain else added, many=not plain)
        return Response(shown.data, status.HTTP_201_CREATED)

    def perform_update(self, serializer: serializers.BaseSerializer[Node]) -> None:
        node, wanted = self.get_object(), dict(serializer.validated_data)
        for name in ("pool", "name"):
            if wanted.pop(name, getattr(node, name)) != getattr(node, name):
                raise ValidationError({name: ["This cannot change. Add another node."]})
        nodes.change(node, by=user_of(self.request), **wanted)
        serializer.instance = self.get_object()

    def perform_destroy(self, instance: Node) -> None:
        nodes.remove(instance, by=user_of(self.request))

    @extend_schema(request=DrainSerializer)
    @action(["post"], detail=True)
    def drain(self, request: Request, pk: str) -> Response:
        """Let its jobs finish, and give it no more."""
        # This route was released without a body, so what else a call sends is not refused.
        sent = request.data if request.content_type.startswith("application/json") else None
        given = DrainSerializer(data=sent or {})
        given.is_valid(raise_exception=True)
        nodes.drain(self.get_object(), by=user_of(request), **given.validated_data)
        response = self.retrieve(request)
        ignored.warn_of(response, "field", given.initial_data.keys() - given.fields.keys())
        return response

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Give it jobs again, and forget its failures so far."""
        nodes.resume(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True, permission_classes=[IsAuthenticated])
    def ready(self, request: Request, pk: str) -> Response:
        """End a rig's reset early. Admins and its last holder may."""
        node = self.get_object()
        require_own_pool(request, node.pool_id)
        rigs.end_reset(node, by=user_of(request))
        return self.retrieve(request)
