from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework.decorators import action
from rest_framework.exceptions import APIException, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.views import AnyAccept
from core.outages import RETRY_AFTER_S
from profiling import downloads, ranking, stores
from profiling.api.serializers import ProfileSerializer, UserWasteSerializer
from profiling.filters import ProfileFilter
from profiling.models import ProfileRun, ProfileRunQuerySet
from profiling.series.schema import MEASUREMENTS, TASK
from profiling.services import summaries

CSV = {(200, "text/csv"): str}
ID = OpenApiParameter("id", int, OpenApiParameter.PATH)


class StoreUnavailable(APIException):
    status_code = 503
    wait = RETRY_AFTER_S
    """REST framework sends this as Retry-After."""


@extend_schema_view(retrieve=extend_schema(parameters=[ID]), samples=extend_schema(parameters=[ID]))
class ProfileViewSet(ReadOnlyModelViewSet[ProfileRun]):
    queryset = ProfileRun.objects.with_steps_and_gaps().order_by("-id")
    serializer_class = ProfileSerializer
    filterset_class = ProfileFilter
    lookup_value_regex = "[0-9]{1,18}"

    def filter_queryset(self, queryset: ProfileRunQuerySet) -> QuerySet[ProfileRun]:  # type: ignore[override]
        runs: QuerySet[ProfileRun] = super().filter_queryset(
            queryset.seen_by(user_of(self.request))
        )
        if self.detail:
            summaries.catch_up(runs.filter(pk=self.kwargs["pk"]))
        elif self.request.query_params.keys() & {"cluster", "job"}:
            summaries.catch_up(runs)
        else:
            summaries.catch_up_lists()
        return runs

    @extend_schema(responses=CSV, filters=True)
    @action(["get"], detail=False, content_negotiation_class=AnyAccept)
    def csv(self, request: Request) -> HttpResponseBase:
        """Download the summaries that match the filters, as CSV."""
        runs = ProfileRun.objects.with_completeness().order_by("-id")
        return downloads.summaries(self.filter_queryset(runs))

    @extend_schema(responses=CSV, parameters=[OpenApiParameter("measurement", enum=MEASUREMENTS)])
    @action(["get"], detail=True, content_negotiation_class=AnyAccept)
    def samples(self, request: Request, pk: str) -> HttpResponseBase:
        """Download every sample that the store still has, as CSV."""
        if (measurement := request.query_params.get("measurement", TASK)) not in MEASUREMENTS:
            raise ValidationError({"measurement": [f"Choose one of {', '.join(MEASUREMENTS)}."]})
        try:
            return downloads.samples(self.get_object(), measurement)
        except stores.Unavailable as error:
            raise StoreUnavailable(str(error)) from error

    @extend_schema(responses=UserWasteSerializer(many=True), filters=True)
    @action(["get"], detail=False, url_path="waste-by-user")
    def waste_by_user(self, request: Request) -> Response:
        """What each user's matching jobs held and did not use. Most idle CPU-hours first."""
        users: Any = ranking.by_user(self.filter_queryset(ProfileRun.objects.all()), "cpu")
        page = self.paginate_queryset(users)
        return self.get_paginated_response(UserWasteSerializer(page, many=True).data)
