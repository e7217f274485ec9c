from collections.abc import Callable
from typing import Any

from django.db.models import prefetch_related_objects
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.serializers import one_or_many
from core.api.views import AnyAccept
from profiling.api.serializers import ProfileSerializer
from scheduler.api import job_lists
from scheduler.api.authentication import ALSO_JOBS, pool_of_calling_job, require_own_pool
from scheduler.api.job_requests import (
    BrokenSerializer,
    ChannelSerializer,
    FinishSerializer,
    ListQuerySerializer,
    LogQuerySerializer,
    ResubmitSerializer,
    SignalSerializer,
)
from scheduler.api.serializers import JobSerializer, TryPartSerializer, WhySerializer
from scheduler.forecasting import job_forecasts
from scheduler.forecasting.estimates import LikelyStart, StartEstimate
from scheduler.models import Job
from scheduler.models.jobs import JobQuerySet
from scheduler.queries import blockers, logs, run_times
from scheduler.queries.access import require_manager
from scheduler.queries.filters import JobFilter
from scheduler.services import (
    jobs,
    profiles,
    reruns,
    rigs,
    rules,
    running_jobs,
    sbatch_jobs,
    submissions,
)

TEXT = "text/plain; charset=utf-8"
IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Repeating a submission with the same key returns the same jobs.",
)


class JobViewSet(ReadOnlyModelViewSet[Job]):
    queryset: JobQuerySet = (
        Job.objects.described()
        .prefetch_related("array", "attempts", "external__cluster", "object")
        .order_by("-id")
    )
    authentication_classes = ALSO_JOBS
    serializer_class = JobSerializer
    filterset_class = JobFilter

    def filter_queryset(self, queryset: Any) -> Any:
        if pool_id := pool_of_calling_job(self.request):
            queryset = queryset.filter(pool=pool_id)
        return super().filter_queryset(queryset.seen_by(user_of(self.request)))

    def get_serializer_context(self) -> dict[str, Any]:
        context = dict(super().get_serializer_context())
        if self.action in ("list", "blockers"):
            asked = ListQuerySerializer(data=self.request.query_params)
            asked.is_valid(raise_exception=True)
            context |= asked.validated_data | {"is_list": True}
        return context

    @extend_schema(parameters=[ListQuerySerializer])
    def list(self, request: Request) -> Any:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset()))
        return job_lists.respond(self, page or [])

    @extend_schema(
        parameters=[IDEMPOTENCY_KEY],
        request=one_or_many(JobSerializer),
        responses={201: one_or_many(JobSerializer)},
    )
    def create(self, request: Request) -> Response:
        """Submit one job, or a list of them: all or nothing. The answer has the same shape."""
        key = request.headers.get(IDEMPOTENCY_KEY.name, "")
        if len(key) > 255:
            raise ValidationError({IDEMPOTENCY_KEY.name: ["Use at most 255 characters."]})
        if many := isinstance(request.data, list):
            rules.check_count(len(request.data))
        given = self.get_serializer(data=request.data, many=many)
        given.is_valid(raise_exception=True)
        items = given.validated_data if many else [given.validated_data]
        for pool in {item["pool"] for item in items}:
            require_own_pool(request, pool.pk)
        specs, warnings = zip(*sbatch_jobs.read_all(items, by=user_of(request)), strict=True)
        queued = submissions.submit(specs, by=user_of(request), idempotency_key=key, asked=items)
        given.context["warnings"] = dict(zip([job.pk for job in queued], warnings, strict=False))
        prefetch_related_objects(
            [job for job in queued if not job.pool.kind.places_jobs], "external"
        )
        given.instance = queued if many else queued[0]
        return Response(given.data, status.HTTP_201_CREATED)

    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a queued job's name, request, priority, pool or dependencies.

        Of a running job, only the time limit can change. `warnings` then says whom that delays.
        """
        given = self.get_serializer(self.get_managed(), data=request.data, partial=True)
        given.is_valid(raise_exception=True)
        if pool := given.validated_data.get("pool"):
            require_own_pool(request, pool.pk)
        warnings = jobs.change(self.get_object(), by=user_of(request), **given.validated_data)
        response = self.retrieve(request)
        response.data["warnings"] = warnings
        return response

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """A running job stays `running`, with `cancel_requested`, until its processes are gone."""
        return self.act(jobs.cancel)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def hold(self, request: Request, pk: str) -> Response:
        """Keep a queued job from starting. It blocks nobody meanwhile."""
        return self.act(jobs.hold)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        """Undo a hold."""
        return self.act(jobs.release)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def renew(self, request: Request, pk: str) -> Response:
        """Keep a lease, granted or still waiting. 409 means that it is gone."""
        return self.act(jobs.renew)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def requeue(self, request: Request, pk: str) -> Response:
        """Stop a running job, and queue it for another try. That uses up no retry."""
        return self.act(running_jobs.requeue)

    @extend_schema(request=SignalSerializer)
    @action(["post"], detail=True)
    def signal(self, request: Request, pk: str) -> Response:
        """Send a signal to a running job's script, to its steps' tasks, or to all its processes."""
        given = SignalSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        return self.act(running_jobs.signal, **given.validated_data)

    @extend_schema(request=ChannelSerializer, responses={201: ChannelSerializer})
    @action(["post"], detail=True)
    def channels(self, request: Request, pk: str) -> Response:
        """Open a channel to a terminal or a port in a running job. Only its owner may."""
        given = ChannelSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        job, by = self.get_object(), user_of(request)
        ticket = running_jobs.open_channel(job, by=by, **given.validated_data)
        return Response({"ticket": ticket}, status.HTTP_201_CREATED)

    @extend_schema(request=FinishSerializer)
    @action(["post"], detail=True)
    def finish(self, request: Request, pk: str) -> Response:
        """Give a lease back."""
        given = FinishSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        return self.act(jobs.finish, **given.validated_data)

    @extend_schema(request=BrokenSerializer)
    @action(["post"], detail=True)
    def broken(self, request: Request, pk: str) -> Response:
        """Drain a rig that the lease holds, or has just held. The lease itself goes on."""
        given = BrokenSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        return self.act(rigs.report_broken, **given.validated_data)

    @extend_schema(
        responses=JobSerializer(many=True), parameters=[ListQuerySerializer], filters=False
    )
    @action(["get"], detail=True)
    def blockers(self, request: Request, pk: str) -> HttpResponseBase:
        """Every job that blocks this one."""
        ids: Any = blockers.blocker_ids(self.get_object())
        page: Any = self.paginate_queryset(ids)
        return job_lists.respond(self, self.queryset.in_order_of(page))

    @extend_schema(responses=WhySerializer)
    @action(["get"], detail=True)
    def why(self, request: Request, pk: str) -> Response:
        """Who is in its way, when it is expected to start, and what would start it sooner."""
        job = self.get_object()
        estimate = StartEstimate.of(job, job_forecasts.of(job))
        found: dict[str, Any] = {
            "position": blockers.position(job),
            "root_blockers": blockers.root_blockers(job),
        }
        found |= vars(LikelyStart.of(job)) | {"likely_end": run_times.likely_end(job)}
        found["guarded_at"] = job.guarded_at
        return Response(WhySerializer({"reason": job.shown_reason, **found, **vars(estimate)}).data)

    @extend_schema(responses=TryPartSerializer(many=True), filters=False)
    @action(["get"], detail=True)
    def attempts(self, request: Request, pk: str) -> Response:
        """Each try's part on each node, the oldest first."""
        attempts: Any = self.get_object().attempts.all()
        page = self.paginate_queryset(attempts)
        return self.get_paginated_response(TryPartSerializer(page, many=True).data)

    @extend_schema(responses={(200, "text/plain"): str}, parameters=[LogQuerySerializer])
    @action(["get"], detail=True, content_negotiation_class=AnyAccept)
    def log(self, request: Request, pk: str) -> HttpResponse:
        """What the job has printed so far, or what one attempt has from an offset on."""
        job, asked = self.get_managed(), LogQuerySerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        if "attempt" not in asked.validated_data:
            return HttpResponse(logs.read(job), TEXT)
        attempt = get_object_or_404(job.attempts, pk=asked.validated_data["attempt"])
        output = logs.read_from(attempt, asked.validated_data["offset"])
        return HttpResponse(output, TEXT, headers={"Shunter-Output-Size": attempt.output_size})

    @extend_schema(responses=ProfileSerializer)
    @action(["get"], detail=True)
    def profile(self, request: Request, pk: str) -> Response:
        """What it has used, by step, with advice."""
        if (run := profiles.of(self.get_object(), user_of(request))) is None:
            raise NotFound("It has no profile: it has not started, is a lease, or is not sampled.")
        return Response(ProfileSerializer(run).data)

    @extend_schema(request=ResubmitSerializer, responses={201: JobSerializer})
    @action(["post"], detail=True)
    def resubmit(self, request: Request, pk: str) -> Response:
        """Submit it again, as a new job. Only its owner may."""
        given = ResubmitSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        job = reruns.resubmit(self.get_object(), by=user_of(request), **given.validated_data)
        return Response(self.get_serializer(job).data, status.HTTP_201_CREATED)

    def get_managed(self) -> Job:
        job = self.get_object()
        require_manager(user_of(self.request), job)
        return job

    def act(self, service: Callable[..., None], **arguments: Any) -> Response:
        job = self.get_object()
        service(job, by=user_of(self.request), **arguments)
        return self.retrieve(self.request)
