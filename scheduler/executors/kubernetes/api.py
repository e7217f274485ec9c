"""How a pool's connection to its cluster stands."""

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.generics import RetrieveAPIView

from core.api.views import AdminsOnly
from scheduler.models import KubernetesLink


class ConnectionSerializer(serializers.ModelSerializer[KubernetesLink]):
    paused = serializers.CharField(source="pool.paused", help_text="Empty while jobs may start.")
    granted = serializers.ListField(child=serializers.CharField())
    missing = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = KubernetesLink
        fields = ["paused", "error", "seen_at", "version", "has_workflows", "granted", "missing"]


class PoolConnection(RetrieveAPIView[KubernetesLink]):
    """Whether a Kubernetes pool's cluster can be read, and which permissions Shunter has there."""

    queryset: QuerySet[KubernetesLink] = KubernetesLink.objects.select_related("pool")
    serializer_class = ConnectionSerializer
    permission_classes = [AdminsOnly]
    lookup_field, lookup_url_kwarg = "pool__name", "name"
