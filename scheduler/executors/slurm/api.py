"""Slurm clusters, and discovering them."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet, ReadOnlyModelViewSet

from core.api.serializers import RUN_FIELDS, ByName, RefusesUnknownFields, RunSerializer
from core.api.views import AdminsOnly, start_run
from core.validators import NAME_PATTERN
from scheduler.executors.slurm import clusters
from scheduler.models import Cluster, Discovery


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    pools = ByName(many=True, read_only=True)
    stale = serializers.BooleanField(source="is_stale", help_text="If so, see `seen_at`.")

    class Meta:
        model = Cluster
        fields = ["name", "version", "hides_jobs", "pools", "seen_at", "stale", "error"]
        fields += ["has_accounting", "history_until", "history_error"]


class DiscoverySerializer(RefusesUnknownFields, RunSerializer):
    class Meta:
        model = Discovery
        read_only_fields = RUN_FIELDS
        fields = ["conf", "read_only", *RUN_FIELDS]


class ClusterViewSet(ReadOnlyModelViewSet[Cluster]):
    queryset = Cluster.objects.prefetch_related("pools")
    serializer_class = ClusterSerializer
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN


class DiscoveryViewSet(mixins.RetrieveModelMixin, GenericViewSet[Discovery]):
    queryset = Discovery.objects.all()
    serializer_class = DiscoverySerializer
    permission_classes = [AdminsOnly]

    @extend_schema(responses={202: DiscoverySerializer})
    def create(self, request: Request) -> Response:
        """Make a pool of each of a cluster's partitions that has none, and import its topology."""
        return start_run(self.get_serializer(data=request.data), clusters.discover, request)
