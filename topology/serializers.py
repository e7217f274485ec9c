from typing import Any

from rest_framework import serializers

from core.api.serializers import RUN_FIELDS, ByName, RefusesUnknownFields, RunSerializer
from core.validators import validate_name, validate_not_utf16
from topology.fabric import files
from topology.fabric.model import Severity
from topology.models import Revision, RouteCheck, Topology, WhatIf


class ImportSerializer(RefusesUnknownFields):
    name = serializers.CharField(max_length=64, validators=[validate_name])
    text = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, validators=[validate_not_utf16]
    )
    file = serializers.FileField(
        required=False, allow_empty_file=True, help_text="In place of text."
    )
    nodes = serializers.CharField(required=False, allow_blank=True, allow_null=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("text" in attrs) == ("file" in attrs):
            raise serializers.ValidationError({"text": "Give the file as text, or upload it."})
        if upload := attrs.pop("file", None):
            attrs |= {"text": files.decode(upload.read()), "filename": upload.name}
        return attrs | {"nodes": attrs.get("nodes") or ""}


class FindingSerializer(serializers.Serializer[Any]):
    severity = serializers.ChoiceField([severity.value for severity in Severity])
    code = serializers.CharField()
    line = serializers.IntegerField()
    message = serializers.CharField()


class TopologySerializer(serializers.ModelSerializer[Revision]):
    name = serializers.CharField(source="topology.name")
    owner = serializers.CharField(source="topology.owner.username")
    revision = serializers.IntegerField(source="number")
    findings = FindingSerializer(many=True)

    class Meta:
        model = Revision
        fields = [
            "name",
            "owner",
            "revision",
            "kind",
            "format",
            "node_count",
            "findings",
            "created_at",
        ]


class WholeTopologySerializer(TopologySerializer):
    route_check = serializers.SerializerMethodField(help_text="The one that the import started.")

    class Meta(TopologySerializer.Meta):
        fields = [*TopologySerializer.Meta.fields, "route_check", "nodes", "text"]

    def get_route_check(self, revision: Revision) -> int | None:
        return revision.checks.order_by("pk").values_list("pk", flat=True).first()


class WhatIfSerializer(RunSerializer):
    class Meta:
        model = WhatIf
        fields = read_only_fields = RUN_FIELDS


class QuestionSerializer(RefusesUnknownFields, serializers.ModelSerializer[RouteCheck]):
    topology = ByName(queryset=Topology.objects.all())
    revision = serializers.IntegerField(required=False, help_text="The latest, by default.")

    class Meta:
        model = RouteCheck
        fields = [
            "topology",
            "revision",
            "targets",
            "tree_width",
            "route_tree",
            "slurm_version",
            "log",
        ]
        extra_kwargs = {"log": {"trim_whitespace": False, "validators": [validate_not_utf16]}}


class ListedCheckSerializer(RunSerializer):
    topology = serializers.CharField(source="revision.topology.name")
    revision = serializers.IntegerField(source="revision.number")

    class Meta:
        model = RouteCheck
        fields = [
            *("id", "state", "progress", "error", "passed", "summary", "created_at"),
            *("topology", "revision", "targets", "tree_width", "route_tree", "slurm_version"),
        ]


class RouteCheckSerializer(ListedCheckSerializer):
    class Meta(ListedCheckSerializer.Meta):
        fields = [*ListedCheckSerializer.Meta.fields, "result"]


class TreeSerializer(serializers.Serializer[Any]):
    senders = serializers.DictField(child=serializers.CharField(allow_null=True))


class BehindSerializer(serializers.Serializer[Any]):
    cut_off = serializers.CharField(help_text="The nodes that cannot be reached at all.")
    behind = serializers.CharField(help_text="The others whose message passes through those.")
