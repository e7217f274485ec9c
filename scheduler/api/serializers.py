from typing import Any

from django.contrib.auth.models import Group
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from core.api.serializers import ByName, ChoiceField, RefusesUnknownFields
from scheduler.access import may_manage
from scheduler.executors import lease
from scheduler.models import Attempt, Job, Node, Pool, Reason
from scheduler.services import pools
from scheduler.services.submissions import JobSpec


class PoolSerializer(RefusesUnknownFields, serializers.ModelSerializer[Pool]):
    groups = ByName(queryset=Group.objects.all(), many=True, required=False)
    always_shown = "cycled_at"
    serializer_choice_field = ChoiceField

    class Meta:
        model = Pool
        fields = [*pools.SETTINGS, "is_demo", "cycled_at", "cycle_error"]


class JoinTokenSerializer(serializers.Serializer[Any]):
    token = serializers.CharField()
    expires_at = serializers.DateTimeField()


class NodeSerializer(RefusesUnknownFields, serializers.ModelSerializer[Node]):
    pool = ByName(queryset=Pool.objects.all())
    name = serializers.CharField(help_text="On creation, a hostlist makes many nodes.")

    class Meta:
        model = Node
        fields = [
            *("id", "pool", "name", "cpus", "memory_mb", "gpus"),
            *("state", "drained", "fault", "last_seen_at"),
        ]
        validators: list[Any] = []


class ReasonSerializer(serializers.ModelSerializer[Reason]):
    blocked_by = serializers.ListField(child=serializers.IntegerField(), help_text="At most 100.")
    figures = serializers.DictField()

    class Meta:
        model = Reason
        fields = ["scheduler", "code", "message", "blocked_by", "blocked_by_count", "figures"]


class PlacementSerializer(serializers.ModelSerializer[Attempt]):
    node = serializers.CharField(source="node_name")
    gpus = serializers.ListField(child=serializers.IntegerField())

    class Meta:
        model = Attempt
        fields = ["node", "gpus"]


class JobSerializer(RefusesUnknownFields, serializers.ModelSerializer[Job]):
    """`command`, `workdir`, `env` and `detail` are null to all but the owner and admins."""

    PRIVATE = ("command", "workdir", "env", "detail")

    pool = ByName(queryset=Pool.objects.all())
    dataset = serializers.CharField(
        required=False, allow_null=True, allow_blank=True, max_length=64
    )
    owner = serializers.CharField(source="owner.username", read_only=True)
    reason = ReasonSerializer(read_only=True, allow_null=True)
    placement = PlacementSerializer(many=True, read_only=True)
    lease_expires_at = serializers.SerializerMethodField()

    class Meta:
        model = Job
        read_only_fields = [
            *("state", "effective_priority", "cancel_requested", "exit_code", "signal", "detail"),
            *("submitted_at", "started_at", "finished_at"),
        ]
        fields = [
            *("id", "owner", *JobSpec.__annotations__, *read_only_fields),
            *("reason", "placement", "lease_expires_at"),
        ]
        extra_kwargs = {
            "command": {"trim_whitespace": False, "allow_null": True},
            "workdir": {"allow_null": True},
            "env": {"allow_null": True},
        }

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "dataset" in attrs:
            attrs["dataset"] = attrs["dataset"] or ""
        return {k: v for k, v in attrs.items() if v is not None or k not in self.PRIVATE}

    @extend_schema_field(serializers.DateTimeField(allow_null=True))
    def get_lease_expires_at(self, job: Job) -> str | None:
        when = lease.expires_at(job)
        return serializers.DateTimeField().to_representation(when) if when else None

    def to_representation(self, instance: Job) -> dict[str, Any]:
        shown = super().to_representation(instance) | {"dataset": instance.dataset or None}
        if not may_manage(self.context["request"].user, instance):
            shown.update(dict.fromkeys(self.PRIVATE))
        return shown


class WhySerializer(serializers.Serializer[Any]):
    reason = ReasonSerializer(allow_null=True)
    position = serializers.IntegerField(allow_null=True)
    root_blockers = serializers.ListField(child=serializers.IntegerField())
    expected_start = serializers.DateTimeField(allow_null=True, help_text="Null: no forecast.")
    suggestions = serializers.ListField(child=serializers.DictField(), default=list)


class ResubmitSerializer(RefusesUnknownFields):
    advised = serializers.BooleanField(default=False, help_text="With what its profile advises.")


class FinishSerializer(RefusesUnknownFields):
    exit_code = serializers.IntegerField(default=0, min_value=0, max_value=255)
