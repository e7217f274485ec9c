"""What is expected of a job, as the API shows it."""

from typing import Any

from rest_framework import serializers

from scheduler.api.serializers import ReasonSerializer


class SuggestionSerializer(serializers.Serializer[Any]):
    change = serializers.DictField(help_text="A body for PATCH on the job.")
    expected_start = serializers.DateTimeField()
    message = serializers.CharField()


class ExpectationSerializer(serializers.Serializer[Any]):
    expected_start = serializers.DateTimeField(allow_null=True)
    estimated_by = serializers.ChoiceField(["shunter", "slurm"])
    forecast_note = serializers.CharField(source="note", help_text="Why it has none, if so.")
    suggestions = SuggestionSerializer(many=True, allow_null=True, help_text="Null: not ready.")


class WhySerializer(ExpectationSerializer):
    likely_start = serializers.DateTimeField(allow_null=True, help_text="By past run times.")
    start_range = serializers.ListField(
        child=serializers.DateTimeField(),
        allow_null=True,
        help_text="Its 10th and 90th percentiles.",
    )
    likely_note = serializers.CharField(
        help_text="Why it has no likely start, if for a reason of its own."
    )
    guarded_at = serializers.DateTimeField(allow_null=True, help_text="Under `short_first`.")
    likely_inferred = serializers.BooleanField(help_text="From an outside system's order.")
    likely_end = serializers.DateTimeField(allow_null=True, help_text="Of a running job.")
    reason = ReasonSerializer(allow_null=True)
    position = serializers.IntegerField(allow_null=True)
    root_blockers = serializers.ListField(child=serializers.IntegerField())
