"""Usage for any period, and a pool's history."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.access import user_of
from core.api.serializers import ByName, ChoiceField
from scheduler.models import Pool
from scheduler.queries import pool_history
from scheduler.queries.usage import reports
from scheduler.queries.usage.periods import Period
from scheduler.queries.usage.reports import GroupBy


def _text(help_text: str) -> serializers.CharField:
    return serializers.CharField(default="", allow_blank=True, max_length=64, help_text=help_text)


class UsageQuerySerializer(serializers.Serializer[Any]):
    since = _text("A date or a time. By default, 30 days before `until`.")
    until = _text("A time, or a date that counts whole. By default, today.")
    tz = _text("Such as Europe/Paris. By default, the offset of `since` or `until`, or else UTC.")
    pool = ByName(queryset=Pool.objects.all(), required=False, allow_null=True)
    group_by = ChoiceField(GroupBy.choices, default=GroupBy.USER)


class UsageRowSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(help_text="The user, group, pool, node or day.")
    cpu_hours = serializers.FloatField(help_text="Held.")
    gpu_hours = serializers.FloatField(help_text="Held.")
    cpu_hours_measured = serializers.FloatField(help_text="Of those held, where use is known.")
    gpu_hours_measured = serializers.FloatField()
    cpu_hours_used = serializers.FloatField(allow_null=True, help_text="Of those measured.")
    gpu_hours_used = serializers.FloatField(allow_null=True)
    starts = serializers.IntegerField(help_text="The tries that began in the period.")
    wait_hours = serializers.FloatField(help_text="How long those had waited, together.")
    mean_wait_s = serializers.FloatField(allow_null=True)


class UsageSerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField()
    until = serializers.DateTimeField()
    group_by = ChoiceField(GroupBy.choices)
    total = UsageRowSerializer()
    results = UsageRowSerializer(many=True)
    complete = serializers.BooleanField(help_text="False while past jobs are being added up.")
    notes = serializers.ListField(child=serializers.CharField())


class Usage(APIView):
    @extend_schema(parameters=[UsageQuerySerializer], responses=UsageSerializer)
    def get(self, request: Request) -> Response:
        """The hours that jobs held and used, and their waits. Each try is cut to the period."""
        asked = UsageQuerySerializer(data=request.GET)
        asked.is_valid(raise_exception=True)
        given = asked.validated_data
        period, group_by = Period.of(given["since"], given["until"], given["tz"]), given["group_by"]
        report = reports.of(user_of(request), period, given.get("pool"), group_by)
        more = {"group_by": group_by, "results": report.rows[group_by]}
        return Response(UsageSerializer(vars(report) | period._asdict() | more).data)


class HistoryQuerySerializer(serializers.Serializer[Any]):
    days = serializers.IntegerField(
        default=pool_history.DEFAULT_DAYS, min_value=1, max_value=pool_history.MAX_DAYS
    )


class FiguresField(serializers.DictField):
    child = serializers.FloatField()


class HistoryStepSerializer(serializers.Serializer[Any]):
    start = serializers.DateTimeField()
    held = FiguresField(help_text="The mean of each resource.")
    offered = FiguresField()
    queued = serializers.FloatField(help_text="The mean number of queued jobs.")
    max_queued = serializers.IntegerField()


class PoolHistorySerializer(serializers.Serializer[Any]):
    step_s = serializers.IntegerField()
    steps = HistoryStepSerializer(many=True)
    watched_hours = serializers.FloatField()
    in_use = FiguresField(help_text="For each resource, the share that jobs held.")
    hours_by_reason = FiguresField()
    hours_by_short_resource = FiguresField()


class PoolHistory(APIView):
    @extend_schema(parameters=[HistoryQuerySerializer], responses=PoolHistorySerializer)
    def get(self, request: Request, name: str) -> Response:
        """How full the pool was, how deep its queue, and what its jobs waited for."""
        pool, asked = get_object_or_404(Pool, name=name), HistoryQuerySerializer(data=request.GET)
        asked.is_valid(raise_exception=True)
        return Response(PoolHistorySerializer(pool_history.of(pool, **asked.validated_data)).data)
