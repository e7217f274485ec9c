"""Previews and replays, which are both background runs."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet, ReadOnlyModelViewSet

from core.access import user_of
from core.api.parsers import JSONParser
from core.api.serializers import (
    RUN_FIELDS,
    ByName,
    ChoiceField,
    ListField,
    RefusesUnknownFields,
    RunSerializer,
)
from core.api.views import start_run
from core.services import runs
from scheduler.api.authentication import ALSO_JOBS, require_own_pool
from scheduler.api.serializers import ExpectationSerializer, JobSerializer
from scheduler.forecasting import job_forecasts, replays
from scheduler.forecasting.estimates import StartEstimate
from scheduler.models import JobForecast, Policy, Pool, Replay
from scheduler.models.forecasts import PreemptionChange, QuotaChange
from scheduler.services import sbatch_jobs


class PreviewSerializer(RunSerializer):
    result = serializers.SerializerMethodField()
    request = serializers.SerializerMethodField(help_text="The fields that the job would have.")
    warnings = serializers.SerializerMethodField(help_text="Only in the answer to a POST.")

    class Meta:
        model = JobForecast
        fields = read_only_fields = (*RUN_FIELDS, "request", "warnings")

    def get_request(self, run: JobForecast) -> dict[str, Any]:
        return {name: value for name, value in (run.draft or {}).items() if name != "command"}

    def get_warnings(self, run: JobForecast) -> list[str]:
        return list(self.context.get("warnings", ()))

    @extend_schema_field(ExpectationSerializer(allow_null=True))
    def get_result(self, run: JobForecast) -> dict[str, Any] | None:
        return (
            ExpectationSerializer(StartEstimate.of_job_forecast(run)).data if run.result else None
        )


class ReplaySerializer(RefusesUnknownFields, RunSerializer):
    pool = ByName(queryset=Pool.objects.all(), required=False, allow_null=True)
    days = serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=replays.MAX_DAYS
    )
    file = serializers.FileField(required=False, write_only=True, help_text="In place of a pool.")
    policies = ListField(child=ChoiceField(Policy.choices), required=False, max_length=100)
    more_nodes = ListField(
        child=serializers.IntegerField(),
        required=False,
        max_length=100,
        help_text="Numbers of nodes like `node`. Below zero, fewer. By default 1, 2 and 4.",
    )
    quotas = ListField(child=ChoiceField(QuotaChange.choices), required=False, max_length=100)
    preemption = ListField(
        child=ChoiceField(PreemptionChange.choices), required=False, max_length=100
    )

    class Meta:
        model = Replay
        read_only_fields = [*RUN_FIELDS, "name", "created_at"]
        fields = ["pool", "days", "file", "policies", *read_only_fields]
        fields += ["node", "more_nodes", "quotas", "preemption"]


class PreviewViewSet(mixins.RetrieveModelMixin, GenericViewSet[JobForecast]):
    queryset = JobForecast.objects.filter(job=None)
    serializer_class = PreviewSerializer
    authentication_classes = ALSO_JOBS

    def get_queryset(self) -> QuerySet[JobForecast]:
        return super().get_queryset().filter(by=user_of(self.request))

    @extend_schema(request=JobSerializer, responses={202: PreviewSerializer})
    def create(self, request: Request) -> Response:
        """When would this job start, and what would start it sooner? Nothing is submitted."""
        given = JobSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        require_own_pool(request, given.validated_data["pool"].pk)
        [(spec, warnings)] = sbatch_jobs.read_all([given.validated_data], by=user_of(request))
        run = job_forecasts.preview(spec, by=user_of(request))
        shown = PreviewSerializer(run, context={"warnings": warnings})
        return Response(shown.data, status.HTTP_202_ACCEPTED)


class ReplayViewSet(mixins.DestroyModelMixin, ReadOnlyModelViewSet[Replay]):
    queryset = Replay.objects.select_related("pool").defer("trace").order_by("-id")
    serializer_class = ReplaySerializer
    parser_classes = [JSONParser, MultiPartParser]

    @extend_schema(responses={202: ReplaySerializer})
    def create(self, request: Request) -> Response:
        """Run a pool's history, or a trace in the multipart field `file`, under each policy.

        With a pool, it can also vary the nodes, the quotas and preemption.
        """
        return start_run(self.get_serializer(data=request.data), replays.start, request)

    def perform_destroy(self, instance: Replay) -> None:
        replays.delete(instance, by=user_of(self.request))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        runs.cancel(self.get_object(), by=user_of(request))
        return self.retrieve(request)
