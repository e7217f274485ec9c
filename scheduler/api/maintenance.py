"""Maintenance windows."""

from typing import Any

from django_filters import BooleanFilter
from rest_framework import serializers
from rest_framework.viewsets import ModelViewSet

from core.access import user_of
from core.api.serializers import ByName, RefusesUnknownFields
from core.api.views import METHODS, AdminsWrite
from scheduler.api.serializers import one_line
from scheduler.models import MaintenanceWindow, Pool
from scheduler.queries.filters import PoolFilter
from scheduler.queries.maintenance import overlapping_jobs
from scheduler.services import maintenance


class MaintenanceWindowSerializer(
    RefusesUnknownFields, serializers.ModelSerializer[MaintenanceWindow]
):
    pool = ByName(queryset=Pool.objects.all())
    overlapping_jobs = serializers.SerializerMethodField(
        help_text="The running jobs on its nodes whose limit does not end before it starts."
    )

    class Meta:
        model = MaintenanceWindow
        fields = [
            *("id", "pool", "starts_at", "ends_at", "reason", "nodes", "stop_jobs"),
            "overlapping_jobs",
        ]
        extra_kwargs = {"reason": {"validators": [one_line]}}

    def get_overlapping_jobs(self, window: MaintenanceWindow) -> list[int]:
        return overlapping_jobs(window)


class MaintenanceWindowFilter(PoolFilter):
    over = BooleanFilter(method="is_over", label="Whether it has ended.")

    def is_over(self, windows: Any, name: str, wanted: bool) -> Any:
        to_come = windows.not_over()
        return windows.exclude(pk__in=to_come) if wanted else to_come


class MaintenanceWindowViewSet(ModelViewSet[MaintenanceWindow]):
    """DELETE calls a window off. One that has begun is ended, and kept."""

    queryset = MaintenanceWindow.objects.select_related("pool")
    serializer_class = MaintenanceWindowSerializer
    permission_classes = [AdminsWrite]
    http_method_names = METHODS
    filterset_class = MaintenanceWindowFilter

    def perform_create(self, serializer: Any) -> None:
        by = user_of(self.request)
        serializer.instance = maintenance.create(by=by, **serializer.validated_data)

    def perform_update(self, serializer: Any) -> None:
        window, by = self.get_object(), user_of(self.request)
        serializer.instance = maintenance.change(window, by=by, **serializer.validated_data)

    def perform_destroy(self, instance: MaintenanceWindow) -> None:
        maintenance.call_off(instance, by=user_of(self.request))
