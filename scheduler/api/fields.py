from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.fields import empty

from core.api.serializers import ListField
from scheduler.models.validators import (
    MAX_LABELS,
    validate_environment,
    validate_labels,
    validate_pairs,
    validate_rlimits,
    validate_sbatch,
)
from shunter.common import amounts

MAX_ID = 2**62


class LabelsField(ListField):
    child = serializers.CharField()
    default_validators = [validate_labels]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_length = MAX_LABELS


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class EnvironmentField(serializers.JSONField):
    default_validators = [validate_environment]


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class SbatchField(serializers.JSONField):
    default_validators = [validate_sbatch]


@extend_schema_field({"type": "object", "additionalProperties": {"type": "integer"}})
class RlimitsField(serializers.JSONField):
    default_validators = [validate_rlimits]


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class PairsField(serializers.JSONField):
    default_validators = [validate_pairs]


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "integer"}]})
class SignalField(serializers.CharField):
    """A signal, given by name or by number, and shown by number."""

    def run_validation(self, data: Any = empty) -> Any:
        if (name := super().run_validation(data)) is None:
            return None
        try:
            return amounts.signal_number(name)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, value: Any) -> Any:
        return value


class IdsField(ListField):
    child = serializers.IntegerField(min_value=1, max_value=MAX_ID)

    def to_internal_value(self, data: Any) -> list[int]:
        if isinstance(data, list) and len(data) > (limit := settings.SHUNTER_MAX_SUBMISSION):
            raise serializers.ValidationError(f"Give at most {limit:,} ids.")
        # A body can hold millions of ids, and the child takes microseconds for each.
        if isinstance(data, list) and all(type(n) is int and 0 < n <= MAX_ID for n in data):
            return sorted(set(data))
        return sorted(set(super().to_internal_value(data)))


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "integer", "minimum": 1}]})
class IndexesField(serializers.CharField):
    """Text is a list of indexes, such as `0-99`. A number is how many, from 0."""

    def to_internal_value(self, data: Any) -> str:
        limit = settings.SHUNTER_MAX_SUBMISSION
        if type(data) is int and not 0 < data <= limit:
            raise serializers.ValidationError(f"An array holds from 1 to {limit:,} jobs.")
        return f"0-{data - 1}" if type(data) is int else super().to_internal_value(data)


class OptionalChoiceField(serializers.ChoiceField):
    """A read-only choice that is stored as empty text where there is none, and shown as null."""

    def __init__(self, choices: Any, **kwargs: Any) -> None:
        super().__init__(choices, read_only=True, allow_null=True, **kwargs)

    def to_representation(self, value: str) -> str | None:  # type: ignore[override]
        return value or None
