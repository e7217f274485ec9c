from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView
from rest_framework.viewsets import ModelViewSet

from core.access import user_of
from core.api.serializers import ByName, ChoiceField, ListField, RefusesUnknownFields
from core.api.views import METHODS, AdminsOnly
from notifications.models import Delivery, EventType, Webhook
from notifications.services import preferences, webhooks
from scheduler.models import Pool


class WebhookSerializer(RefusesUnknownFields, serializers.ModelSerializer[Webhook]):
    events = ListField(child=ChoiceField(EventType.choices), allow_empty=False, max_length=100)
    pool = ByName(queryset=Pool.objects.all(), required=False, allow_null=True)
    secret = serializers.SerializerMethodField(help_text="Only in the answer to the POST.")
    serializer_choice_field = ChoiceField

    class Meta:
        model = Webhook
        fields = ["id", "url", "events", "pool", "format", "secret", "created_at"]

    def get_secret(self, webhook: Webhook) -> str | None:
        return webhook.secret if self.context["view"].action == "create" else None


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = ["id", "message_id", "type", "summary", "state", "tries", "error", "created_at"]


class WebhookViewSet(ModelViewSet[Webhook]):
    """Addresses that are told of events, by requests that follow Standard Webhooks."""

    queryset = Webhook.objects.select_related("pool")
    serializer_class = WebhookSerializer
    permission_classes = [AdminsOnly]
    http_method_names = METHODS

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = webhooks.create(by=user_of(self.request), **serializer.validated_data)

    def perform_update(self, serializer: Any) -> None:
        webhooks.change(serializer.instance, by=user_of(self.request), **serializer.validated_data)

    def perform_destroy(self, instance: Webhook) -> None:
        webhooks.delete(instance, by=user_of(self.request))

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Queue a message of the type `test`."""
        delivery = webhooks.send_test(self.get_object(), by=user_of(request))
        return Response(DeliverySerializer(delivery).data, status.HTTP_202_ACCEPTED)

    @extend_schema(responses=DeliverySerializer(many=True))
    @action(["get"], detail=True)
    def deliveries(self, request: Request, pk: str) -> Response:
        """Its messages of the last 30 days, the newest first."""
        deliveries: Any = self.get_object().deliveries.all()
        page = self.paginate_queryset(deliveries)
        return self.get_paginated_response(DeliverySerializer(page, many=True).data)


class MailChoiceSerializer(RefusesUnknownFields):
    mail_types = ListField(child=ChoiceField(list(preferences.OFFERED)), max_length=100)


class OwnMailChoice(APIView):
    serializer_class = MailChoiceSerializer

    def get(self, request: Request) -> Response:
        """When the caller gets mail about jobs that have no `mail_type`."""
        return Response(MailChoiceSerializer(preferences.of(user_of(request))).data)

    def post(self, request: Request) -> Response:
        """Replace the caller's choice."""
        (given := MailChoiceSerializer(data=request.data)).is_valid(raise_exception=True)
        preferences.put(user_of(request), **given.validated_data)
        return self.get(request)


router = SimpleRouter()
router.register("webhooks", WebhookViewSet, "api-webhook")
urlpatterns = [path("me/mail/", OwnMailChoice.as_view(), name="api-own-mail"), *router.urls]
