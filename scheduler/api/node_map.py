from typing import Any

from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.validators import MAX_INT
from scheduler.models import Pool
from scheduler.queries import node_history, node_map


class MapQuerySerializer(serializers.Serializer[Any]):
    offset = serializers.IntegerField(default=0, min_value=0, max_value=MAX_INT)
    size = serializers.IntegerField(required=False, min_value=1, max_value=MAX_INT)
    history = serializers.BooleanField(default=False, help_text="Add the last day.")


class MapGpuSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    use = serializers.ChoiceField(node_map.Use.choices)
    job = serializers.IntegerField(allow_null=True)


class MapTileSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    node = serializers.IntegerField(allow_null=True, help_text="Its id. Null for a range.")
    offset = serializers.IntegerField()
    size = serializers.IntegerField(help_text="How many nodes it stands for.")
    resource = serializers.CharField(help_text="What it counts: `gpus`, or without any, `cpus`.")
    total = serializers.IntegerField()
    counts = serializers.SerializerMethodField()
    gpus = MapGpuSerializer(many=True, help_text="Empty for a range.")

    def get_counts(self, tile: node_map.Tile) -> dict[str, int]:
        return {use.value: tile.counts[use] for use in node_map.Use}


class SeriesField(serializers.DictField):
    child = serializers.ListField(child=serializers.FloatField())


class MapHistorySerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField()
    step_s = serializers.FloatField()
    whole = SeriesField(help_text="For each use, the mean number in each step.")
    tiles = serializers.ListField(child=SeriesField())
    idle_by_whole_run = serializers.BooleanField()


class MapSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    whole = MapTileSerializer(allow_null=True)
    tiles = MapTileSerializer(many=True)
    history = MapHistorySerializer(allow_null=True)


class PoolMap(APIView):
    @extend_schema(parameters=[MapQuerySerializer], responses=MapSerializer)
    def get(self, request: Request, name: str) -> Response:
        """What each node's GPUs are doing. In a large pool, each tile is a range of nodes."""
        pool, asked = get_object_or_404(Pool, name=name), MapQuerySerializer(data=request.GET)
        asked.is_valid(raise_exception=True)
        has_history = asked.validated_data.pop("history")
        found = node_map.of_pool(pool, timezone.now(), **asked.validated_data)
        history = node_history.of(found) if has_history else None
        return Response(MapSerializer(vars(found) | {"history": history}).data)
