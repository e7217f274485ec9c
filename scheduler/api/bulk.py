"""Holding, releasing and cancelling all jobs that match some filters."""

from typing import Any

from django.core.exceptions import PermissionDenied
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from core.access import is_admin, user_of
from core.api.serializers import RefusesUnknownFields
from scheduler.api.authentication import ALSO_JOBS, pool_of_calling_job
from scheduler.models import Job
from scheduler.queries.filters import JobFilter
from scheduler.services import bulk

NO_FILTER = 'Give a filter. For all jobs that you may change, give {"state": "active"}.'


class SelectionSerializer(RefusesUnknownFields):
    owner = serializers.CharField(required=False)
    pool = serializers.CharField(required=False)
    name = serializers.CharField(required=False, help_text="A whole name.")
    state = serializers.CharField(required=False)
    node = serializers.CharField(required=False)
    reason = serializers.CharField(required=False, help_text="A reason's code.")
    array = serializers.IntegerField(required=False)
    ids = serializers.CharField(required=False, help_text="Such as 12,14_3.")


class CountSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="How many jobs it changed.")


@extend_schema(request=SelectionSerializer, responses=CountSerializer)
class BulkViewSet(ViewSet):
    """Acts at once on all jobs that match, and that the caller may change."""

    authentication_classes = ALSO_JOBS

    @extend_schema(operation_id="jobs_hold_all")
    def hold(self, request: Request) -> Response:
        return self._act("hold", request)

    @extend_schema(operation_id="jobs_release_all")
    def release(self, request: Request) -> Response:
        return self._act("release", request)

    @extend_schema(operation_id="jobs_cancel_all")
    def cancel(self, request: Request) -> Response:
        return self._act("cancel", request)

    def _act(self, action: bulk.Action, request: Request) -> Response:
        # A filter that was ignored would widen the action, so the query is held to the same rules.
        sources = [SelectionSerializer(data=d) for d in (request.query_params.dict(), request.data)]
        user, given = user_of(request), dict[str, Any]()
        for source in sources:
            source.is_valid(raise_exception=True)
            given |= source.validated_data
        if not given:
            raise ValidationError({"non_field_errors": [NO_FILTER]})
        if given.get("owner", user.username) != user.username and not is_admin(user):
            raise PermissionDenied("Only admins may act on another user's jobs.")
        pool_id = pool_of_calling_job(request)
        jobs = Job.objects.filter(pool=pool_id) if pool_id else Job.objects.all()
        if not (filters := JobFilter(given, jobs.seen_by(user))).is_valid():
            raise ValidationError(filters.errors)
        return Response({"count": bulk.apply(action, filters.qs, by=user)})
