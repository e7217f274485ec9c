from datetime import UTC
from typing import Any

from rest_framework import serializers

from core.api.serializers import BulkModelSerializer, ListField, RefusesUnknownFields
from profiling.models import Gap, ProfileImport, ProfileRun, StepSummary, WriteToken
from profiling.series.completeness import Figures
from profiling.series.summary import ResourceUsage
from profiling.series.waste import Waste
from profiling.services.runs import JobStart


class StepSerializer(BulkModelSerializer):
    class Meta:
        model = StepSummary
        fields = ["step", *ResourceUsage._fields]


class GapSerializer(serializers.ModelSerializer[Gap]):
    class Meta:
        model = Gap
        fields = ["start", "end", "cause"]


class AdviceSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    change = serializers.DictField(child=serializers.IntegerField(), help_text="To the request.")


class ProfileSerializer(BulkModelSerializer):
    name = serializers.CharField(source="shown_name", read_only=True)
    user = serializers.CharField(source="shown_user", read_only=True)
    local_job = serializers.IntegerField(read_only=True, allow_null=True, help_text="In jobs/.")
    elapsed_s = serializers.FloatField(read_only=True, help_text="Of all its tries.")
    figures = serializers.ChoiceField(
        [each.value for each in Figures], source="completeness.figures", read_only=True
    )
    caveat = serializers.CharField(
        source="completeness.caveat", read_only=True, help_text="Why its figures are not final."
    )
    steps = StepSerializer(source="ordered_steps", many=True, read_only=True)
    gaps = GapSerializer(many=True, read_only=True)
    advice = AdviceSerializer(many=True, read_only=True)

    class Meta:
        model = ProfileRun
        fields = [
            *(
                "id",
                "cluster",
                "local_job",
                *JobStart._fields,
                "outcome",
                "started_at",
                "finished_at",
            ),
            *(*ResourceUsage._fields, *Waste._fields, "steps", "gaps", "advice"),
            *("tries", "elapsed_s", "figures", "caveat"),
        ]
        extra_kwargs = {name: {"default_timezone": UTC} for name in ("started_at", "finished_at")}


class UserWasteSerializer(serializers.Serializer[Any]):
    user = serializers.CharField(source="shown_user")
    jobs = serializers.IntegerField()
    idle_cpu_hours = serializers.FloatField(source="cpu", allow_null=True)
    idle_memory_gb_hours = serializers.FloatField(source="memory", allow_null=True)
    idle_gpu_hours = serializers.FloatField(source="gpu", allow_null=True)


class ProfileImportSerializer(serializers.ModelSerializer[ProfileImport]):
    file = serializers.FileField(write_only=True)

    class Meta:
        model = ProfileImport
        read_only_fields = ["name", "state", "progress", "result", "error", "created_at"]
        fields = ["id", "file", "cluster", *read_only_fields]


class WriteTokenSerializer(RefusesUnknownFields, serializers.ModelSerializer[WriteToken]):
    clusters = ListField(child=serializers.CharField(), max_length=100)

    class Meta:
        model = WriteToken
        fields = ["id", "clusters", "ending", "created_at", "last_used_at", "refusal", "refused_at"]


class IssuedTokenSerializer(WriteTokenSerializer):
    token = serializers.CharField(help_text="Shown only now.")

    class Meta(WriteTokenSerializer.Meta):
        fields = [*WriteTokenSerializer.Meta.fields, "token"]
