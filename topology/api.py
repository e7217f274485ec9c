from typing import Any

import django_filters
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.generics import get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.parsers import JSONParser
from core.api.views import AnyAccept
from core.errors import Conflict
from core.validators import NAME_PATTERN
from topology import downloads, failures, serializers, services
from topology.fabric.orders import folded
from topology.fabric.relay_tree import RelayTree
from topology.fabric.routing import Message
from topology.models import Revision, RouteCheck, WhatIf

REVISION = OpenApiParameter("revision", int, description="The latest, by default.")
FORM = OpenApiParameter("form", location=OpenApiParameter.PATH, enum=["conf", "yaml"])


@extend_schema_view(retrieve=extend_schema(parameters=[REVISION]))
class TopologyViewSet(ReadOnlyModelViewSet[Revision]):
    queryset = Revision.objects.select_related("topology__owner").defer("text", "nodes")
    parser_classes = [JSONParser, MultiPartParser]
    lookup_field, lookup_url_kwarg = "topology__name", "name"
    lookup_value_regex = NAME_PATTERN

    def get_queryset(self) -> QuerySet[Revision]:
        current = self.queryset.filter(pk__in=Revision.objects.current().values("pk"))
        return current.order_by("topology__name")

    def get_object(self) -> Revision:
        if number := self.request.query_params.get("revision"):
            return get_object_or_404(
                self.queryset, topology__name=self.kwargs["name"], number=number
            )
        return super().get_object()

    def get_serializer_class(self) -> Any:
        is_list = self.action in ("list", "revisions")
        return serializers.TopologySerializer if is_list else serializers.WholeTopologySerializer

    @extend_schema(request=serializers.ImportSerializer)
    def create(self, request: Request) -> Response:
        """Import a file. Under a name that is taken, it becomes the next revision."""
        given = serializers.ImportSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        try:
            revision = services.import_file(by=user_of(request), **given.validated_data)
        except services.UnusableFile as refusal:
            body = {**refusal.message_dict, "findings": refusal.findings}
            return Response(body, status.HTTP_400_BAD_REQUEST)
        return Response(self.get_serializer(revision).data, status.HTTP_201_CREATED)

    def destroy(self, request: Request, name: str) -> Response:
        """Delete every revision, with its route checks."""
        services.delete(self.get_object().topology, by=user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=serializers.TopologySerializer(many=True))
    @action(["get"], detail=True)
    def revisions(self, request: Request, name: str) -> Response:
        """Newest first."""
        found = self.queryset.filter(topology=self.get_object().topology).order_by("-number")
        page = self.paginate_queryset(found)
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(parameters=[REVISION, FORM], responses={(200, "text/plain"): str})
    @action(
        ["get"],
        detail=True,
        url_path="export/(?P<form>conf|yaml)",
        content_negotiation_class=AnyAccept,
    )
    def export(self, request: Request, name: str, form: str) -> HttpResponse:
        """As topology.conf or topology.yaml."""
        return downloads.exported(self.get_object(), form)


class CheckFilter(django_filters.FilterSet):  # type: ignore[misc]
    topology = django_filters.CharFilter("revision__topology__name")


class RouteCheckViewSet(ReadOnlyModelViewSet[RouteCheck]):
    queryset = (
        RouteCheck.objects.select_related("revision__topology")
        .defer("log", "messages", "revision__text", "revision__nodes", "revision__findings")
        .order_by("-id")
    )
    filterset_class = CheckFilter

    def get_queryset(self) -> QuerySet[RouteCheck]:
        # A result is read with its state, or a check could show as running and have one.
        return self.queryset.all() if self.action == "retrieve" else self.queryset.defer("result")

    def get_serializer_class(self) -> Any:
        is_list = self.action == "list"
        return serializers.ListedCheckSerializer if is_list else serializers.RouteCheckSerializer

    @extend_schema(
        request=serializers.QuestionSerializer, responses={202: serializers.RouteCheckSerializer}
    )
    def create(self, request: Request) -> Response:
        given = serializers.QuestionSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        question = dict(given.validated_data)
        topology, number = question.pop("topology"), question.pop("revision", None)
        revision = (
            topology.latest()
            if number is None
            else topology.revisions.filter(number=number).first()
        )
        if revision is None:
            raise ValidationError({"revision": [f"{topology} has no such revision."]})
        check = services.start_check(revision, by=user_of(request), **question)
        return Response(self.get_serializer(check).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        services.cancel_check(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(responses=serializers.TreeSerializer)
    @action(["get"], detail=True)
    def tree(self, request: Request, pk: str) -> Response:
        """For each node, the node that sends to it, or null for the controller."""
        messages = map(Message._make, self.messages())
        return Response({"senders": {message.node: message.sender for message in messages}})

    @extend_schema(responses=serializers.WhatIfSerializer)
    @action(["get"], detail=True, url_path="what-if")
    def what_if(self, request: Request, pk: str) -> Response:
        """A run of its own, which starts when the check is done."""
        if (run := WhatIf.objects.filter(route_check=self.get_object()).first()) is None:
            raise NotFound("It starts when the check is done.")
        return Response(serializers.WhatIfSerializer(run).data)

    @extend_schema(
        parameters=[OpenApiParameter("relay"), OpenApiParameter("switch")],
        responses=serializers.BehindSerializer,
    )
    @action(["get"], detail=True)
    def behind(self, request: Request, pk: str) -> Response:
        """Which targets are behind a relay or a switch, if it fails."""
        relay, switch = (request.query_params.get(key, "") for key in ("relay", "switch"))
        if bool(relay) == bool(switch):
            raise ValidationError({"relay": ["Give either a relay or a switch."]})
        if relay:
            outage = failures.of_relay(relay, RelayTree(self.messages()))
        else:
            outage = failures.of_switch(
                switch, RelayTree(self.messages()), self.get_object().revision.network()
            )
        return Response({key: folded(nodes) for key, nodes in outage._asdict().items()})

    def messages(self) -> Any:
        if (messages := self.get_object().messages) is None:
            raise Conflict("The check is not done.")
        return messages


router = SimpleRouter()
router.register("topologies", TopologyViewSet, "api-topology")
router.register("route-checks", RouteCheckViewSet, "api-route-check")
urlpatterns = router.urls
