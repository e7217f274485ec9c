"""Quotas and shares."""

from typing import Any

from django.contrib.auth.models import Group, User
from rest_framework import mixins, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.ignored import warn
from core.api.serializers import ByName, RefusesUnknownFields
from core.api.views import AdminsWrite
from scheduler.models import Pool, Quota, Share
from scheduler.queries.access import shares_open_to
from scheduler.queries.filters import PoolFilter
from scheduler.services import quotas, shares


class QuotaSerializer(RefusesUnknownFields, serializers.ModelSerializer[Quota]):
    pool = ByName(queryset=Pool.objects.all())
    user = ByName("username", queryset=User.objects.all(), required=False, allow_null=True)
    group = ByName(queryset=Group.objects.all(), required=False, allow_null=True)

    class Meta:
        model = Quota
        fields = ["id", "pool", "user", "group", *quotas.LIMITS]
        validators: list[Any] = []


class ShareSerializer(RefusesUnknownFields, serializers.ModelSerializer[Share]):
    pool = ByName(queryset=Pool.objects.all())
    user = ByName("username", queryset=User.objects.all())
    cpu_hours = serializers.FloatField(read_only=True, help_text="Recent use, decayed.")

    class Meta:
        model = Share
        fields = ["id", "pool", "user", "weight", "cpu_hours", "rank"]
        validators: list[Any] = []


class QuotaViewSet(mixins.CreateModelMixin, mixins.DestroyModelMixin, ReadOnlyModelViewSet[Quota]):
    """POST replaces any quota that the user or group has in the pool."""

    queryset = Quota.objects.select_related("pool", "user", "group")
    serializer_class = QuotaSerializer
    permission_classes = [AdminsWrite]
    filterset_class = PoolFilter

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        given = serializer.validated_data
        before = quotas.limits_of(given["pool"], given.get("user"), given.get("group"))
        serializer.instance = quotas.put(by=user_of(request), **given)
        response = Response(serializer.data, status.HTTP_201_CREATED)
        if lifted := [name for name, to in before.items() if to is not None and name not in given]:
            warn(response, f"Lifted what the call left out: {' '.join(lifted)}")
        return response

    def perform_destroy(self, instance: Quota) -> None:
        quotas.remove(instance, by=user_of(self.request))


class ShareViewSet(mixins.CreateModelMixin, ReadOnlyModelViewSet[Share]):
    """POST sets a user's weight in a pool."""

    queryset = Share.objects.select_related("pool", "user")
    serializer_class = ShareSerializer
    permission_classes = [AdminsWrite]
    filterset_class = PoolFilter

    def filter_queryset(self, queryset: Any) -> Any:
        return super().filter_queryset(queryset.filter(shares_open_to(user_of(self.request))))

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = shares.put(by=user_of(self.request), **serializer.validated_data)
