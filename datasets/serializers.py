import json
import math
from contextlib import suppress
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from core.api.serializers import ByName, ChoiceField, ListField, RefusesUnknownFields
from core.validators import MAX_INT
from datasets.models import MAX_SEQ_LEN, Benchmark, Check, Dataset, DatasetState, TokenType
from datasets.services.evaluations import MAX_POINTS

RUN_FIELDS = ("id", "state", "progress", "result", "error", "created_at")
NUMBER = {"type": "integer", "minimum": 1, "maximum": MAX_SEQ_LEN}


@extend_schema_field(
    {
        "oneOf": [
            {"enum": ["enwik8"]},
            {"type": "object", "additionalProperties": {"type": "number"}},
            {"type": "object", "additionalProperties": {"type": "string"}, "minProperties": 1},
        ]
    }
)
class SplitsField(serializers.Field[Any, Any, Any, Any]):
    """`enwik8`, or each split's share or files. In a multipart body, those come as JSON text."""

    def get_attribute(self, dataset: Dataset) -> Any:
        return dataset.asked_splits

    def to_representation(self, value: Any) -> Any:
        return value if isinstance(value, str) else dict(value)

    def to_internal_value(self, data: Any) -> Any:
        with suppress(TypeError, ValueError, RecursionError):
            return json.loads(data)
        return data


@extend_schema_field({"oneOf": [NUMBER, {"type": "array", "items": NUMBER, "minItems": 1}]})
class NumbersField(ListField):
    """Takes a number, or a list of numbers."""

    child = serializers.IntegerField(min_value=1, max_value=MAX_SEQ_LEN)

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value(data if isinstance(data, list) else [data])


class SplitSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    offset = serializers.IntegerField()
    length = serializers.IntegerField()
    entropy_bits = serializers.FloatField(allow_null=True, help_text="For each token, at order 0.")
    distinct = serializers.IntegerField(allow_null=True)
    histogram = serializers.ListField(child=serializers.IntegerField(), allow_null=True)


class DatasetSerializer(RefusesUnknownFields, serializers.ModelSerializer[Dataset]):
    """A dataset. The fields that its survey records are null until that is done."""

    response_marker = "state"

    path = serializers.CharField(required=False, max_length=4095, trim_whitespace=False)
    file = serializers.FileField(required=False, write_only=True)
    splits = SplitsField(required=False)
    owner = serializers.CharField(source="owner.username", read_only=True, allow_null=True)
    state = serializers.ChoiceField(DatasetState.choices, source="status.state", read_only=True)
    problem = serializers.CharField(source="status.problem", read_only=True)
    token_type = ChoiceField(
        TokenType.choices, required=False, help_text="By default as headers say, or else uint8."
    )
    header = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=0,
        max_value=MAX_INT,
        help_text="Bytes to skip in each file. Null where each has a header that says so itself.",
    )
    vocab_size = serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=2**32
    )
    size = serializers.IntegerField(read_only=True, help_text="In tokens.")
    size_bytes = serializers.IntegerField(read_only=True)
    shards = serializers.SerializerMethodField(help_text="How many files it has.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)
    bin_width = serializers.IntegerField(read_only=True, help_text="The ids in a histogram's bin.")
    sampled = serializers.BooleanField(read_only=True, help_text="Whether its histograms are.")
    sha256 = serializers.CharField(source="contents.sha256", read_only=True, allow_null=True)
    entropy_bits = serializers.FloatField(
        source="contents.whole.entropy_bits", read_only=True, allow_null=True
    )
    layout = SplitSerializer(source="described_splits", many=True, read_only=True)

    class Meta:
        model = Dataset
        read_only_fields = ["is_upload", "version", "created_at"]
        fields = [
            *("name", "path", "file", "splits", "owner", "state", "problem", "size"),
            *("sha256", "entropy_bits", "layout", *read_only_fields),
            *("token_type", "header", "vocab_size", "size_bytes", "shards", "warnings"),
            *("bin_width", "sampled"),
        ]

    def get_shards(self, dataset: Dataset) -> int:
        return len(dataset.shards)


class ShardSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    offset = serializers.IntegerField(help_text="In tokens, as is its length.")
    length = serializers.IntegerField()
    sha256 = serializers.CharField(allow_null=True)


class ReplacementSerializer(RefusesUnknownFields):
    file = serializers.FileField()


class CheckSerializer(RefusesUnknownFields, serializers.ModelSerializer[Check]):
    dataset = ByName(queryset=Dataset.objects.all())

    class Meta:
        model = Check
        read_only_fields = [*RUN_FIELDS, "version"]
        fields = ["dataset", "seq_len", "max_overlap", *read_only_fields]

    def validate_max_overlap(self, share: float) -> float:
        if isinstance(self.initial_data["max_overlap"], bool) or math.isnan(share):
            raise serializers.ValidationError("Give a share from 0 to 1.")
        return share


class BenchmarkSerializer(RefusesUnknownFields, serializers.ModelSerializer[Benchmark]):
    dataset = ByName(queryset=Dataset.objects.all())
    seq_len = NumbersField(
        source="seq_lens", allow_empty=False, max_length=MAX_POINTS, default=[512]
    )
    batch_size = NumbersField(
        source="batch_sizes", allow_empty=False, max_length=MAX_POINTS, default=[16]
    )

    class Meta:
        model = Benchmark
        read_only_fields = RUN_FIELDS
        fields = ["dataset", "seq_len", "batch_size", *RUN_FIELDS]


class RowSerializer(serializers.Serializer[Any]):
    position = serializers.IntegerField()
    offset = serializers.IntegerField()
    hex = serializers.CharField(help_text="The inputs, then the last target.")
    tokens = serializers.ListField(child=serializers.IntegerField(), help_text="The same, as ids.")
    shard = serializers.CharField()
    shard_offset = serializers.IntegerField()


class BatchSerializer(serializers.Serializer[Any]):
    steps = serializers.IntegerField()
    rows = RowSerializer(many=True)
