from typing import Any

from django.db.models import Count
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from core.access import user_of
from core.api.serializers import RefusesUnknownFields
from core.api.views import METHODS
from scheduler.api.authentication import ALSO_JOBS, pool_of_calling_job
from scheduler.models import JobArray
from scheduler.services import arrays, reruns


class ArraySerializer(RefusesUnknownFields, serializers.ModelSerializer[JobArray]):
    states = serializers.SerializerMethodField(help_text="How many of its jobs are in each.")

    class Meta:
        model = JobArray
        fields = ["id", "size", "cap", "states"]
        read_only_fields = ["size"]

    def get_states(self, array: JobArray) -> dict[str, int]:
        return dict(array.jobs.values_list("state").annotate(Count("pk")).order_by("state"))


class ArrayViewSet(mixins.RetrieveModelMixin, mixins.UpdateModelMixin, GenericViewSet[JobArray]):
    """Its jobs are at `jobs/?array=ID`."""

    queryset = JobArray.objects.all()
    serializer_class = ArraySerializer
    http_method_names = METHODS
    authentication_classes = ALSO_JOBS

    def filter_queryset(self, queryset: Any) -> Any:
        pool_id = pool_of_calling_job(self.request)
        return queryset.filter(jobs__pool=pool_id).distinct() if pool_id else queryset

    def perform_update(self, serializer: Any) -> None:
        array = self.get_object()
        cap = serializer.validated_data.get("cap", array.cap)
        arrays.set_cap(array, by=user_of(self.request), cap=cap)
        serializer.instance = self.get_object()

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel all of its jobs that have not ended."""
        arrays.cancel(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def hold(self, request: Request, pk: str) -> Response:
        """Hold all of its queued jobs at once."""
        arrays.hold(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        """Release all of its held jobs at once."""
        arrays.release(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def resubmit(self, request: Request, pk: str) -> Response:
        """Run again its jobs that did not succeed. It keeps its cap and its dependants."""
        reruns.rerun_failed(self.get_object(), by=user_of(request))
        return self.retrieve(request)
