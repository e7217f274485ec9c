from collections.abc import Callable
from typing import Any, TypeVar

import django_filters
from django.core.exceptions import ValidationError
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.parsers import JSONParser
from core.api.views import start_run
from core.services import runs
from core.validators import NAME_PATTERN
from datasets import batches, serializers
from datasets.forms import BatchForm
from datasets.models import Benchmark, Check, Dataset
from datasets.services import corpora, evaluations

DatasetRun = TypeVar("DatasetRun", Check, Benchmark)

LOADER_ARGUMENTS = [
    OpenApiParameter(name, str if name == "split" else int) for name in BatchForm.base_fields
]


class DatasetViewSet(mixins.DestroyModelMixin, ReadOnlyModelViewSet[Dataset]):
    queryset = Dataset.objects.select_related("owner")
    serializer_class = serializers.DatasetSerializer
    parser_classes = [JSONParser, MultiPartParser]
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN
    takes_uploads = True

    def create(self, request: Request) -> Response:
        """Register a file, folder or pattern by its `path`, or upload the multipart `file`."""
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        serializer.instance = corpora.register(by=user_of(request), **serializer.validated_data)
        return Response(serializer.data, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: Dataset) -> None:
        corpora.delete(instance, by=user_of(self.request))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def accept(self, request: Request, name: str) -> Response:
        """Accept a changed file in its current form. The dataset is then unchecked."""
        corpora.accept(self.get_object(), by=user_of(request))
        return self.retrieve(request)

    @extend_schema(request=serializers.ReplacementSerializer)
    @action(["post"], detail=True)
    def replace(self, request: Request, name: str) -> Response:
        """Replace an upload with the multipart field `file`. The dataset is then unchecked."""
        corpora.require_manager(user_of(request), dataset := self.get_object())
        given = serializers.ReplacementSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        corpora.replace(dataset, by=user_of(request), **given.validated_data)
        return self.retrieve(request)

    @extend_schema(responses=serializers.ShardSerializer(many=True))
    @action(["get"], detail=True)
    def shards(self, request: Request, name: str) -> Response:
        """List its files, in order."""
        shards: Any = self.get_object().described_shards()
        page = self.paginate_queryset(shards)
        return self.get_paginated_response(serializers.ShardSerializer(page, many=True).data)

    @extend_schema(parameters=LOADER_ARGUMENTS, responses=serializers.BatchSerializer)
    @action(["get"], detail=True)
    def batch(self, request: Request, name: str) -> Response:
        """Show the batch of a loader with these arguments: up to 64 rows of 1,025 tokens."""
        if unknown := request.query_params.keys() - BatchForm.base_fields.keys():
            raise ValidationError(dict.fromkeys(unknown, "There is no such parameter."))
        form = BatchForm(request.query_params.dict(), dataset := self.get_object())
        if not form.is_valid():
            raise ValidationError(form.errors.as_data())
        return Response(
            serializers.BatchSerializer(batches.batch(dataset, **form.cleaned_data)).data
        )


class DatasetRunFilter(django_filters.FilterSet):  # type: ignore[misc]
    dataset = django_filters.CharFilter("dataset__name")


class DatasetRunViewSet(ReadOnlyModelViewSet[DatasetRun]):
    filterset_class = DatasetRunFilter

    start: Callable[..., DatasetRun]

    def create(self, request: Request) -> Response:
        """Start a background run, and respond with 202."""
        return start_run(self.get_serializer(data=request.data), self.start, request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        runs.cancel(self.get_object(), by=user_of(request))
        return self.retrieve(request)


@extend_schema_view(create=extend_schema(responses={202: serializers.CheckSerializer}))
class CheckViewSet(DatasetRunViewSet[Check]):
    queryset = Check.objects.select_related("dataset")
    serializer_class = serializers.CheckSerializer
    start = staticmethod(evaluations.start_check)


@extend_schema_view(create=extend_schema(responses={202: serializers.BenchmarkSerializer}))
class BenchmarkViewSet(DatasetRunViewSet[Benchmark]):
    queryset = Benchmark.objects.select_related("dataset")
    serializer_class = serializers.BenchmarkSerializer
    start = staticmethod(evaluations.start_benchmark)


router = SimpleRouter()
router.register("datasets", DatasetViewSet, "api-dataset")
router.register("dataset-checks", CheckViewSet, "api-dataset-check")
router.register("dataset-benchmarks", BenchmarkViewSet, "api-dataset-benchmark")
urlpatterns = router.urls
