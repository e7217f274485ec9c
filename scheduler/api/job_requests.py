"""What the calls about a job take, besides a job."""

from typing import Any, get_args

from rest_framework import serializers

from core.api.serializers import (
    ChoiceField,
    ListField,
    RefusesUnknownFields,
)
from scheduler.api.fields import (
    MAX_ID,
    SignalField,
)
from scheduler.services.nodes import MAX_REASON_LENGTH
from shunter.common.node_protocol import ChannelTarget, SignalTarget


class ListQuerySerializer(serializers.Serializer[Any]):
    brief = serializers.BooleanField(
        default=False, help_text="Leave out `command`, and from `env` all but SHUNTER_ variables."
    )


class LogQuerySerializer(serializers.Serializer[Any]):
    attempt = serializers.IntegerField(required=False, min_value=1, max_value=MAX_ID)
    offset = serializers.IntegerField(default=0, min_value=0, max_value=2**62)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["offset"] and "attempt" not in attrs:
            raise serializers.ValidationError(
                {"attempt": "An offset is into one attempt's output."}
            )
        return attrs


class ResubmitSerializer(RefusesUnknownFields):
    advised = serializers.BooleanField(default=False, help_text="With what its profile advises.")
    dependants = serializers.BooleanField(
        source="with_dependants", default=False, help_text="Queued jobs that wait for it follow."
    )


class FinishSerializer(RefusesUnknownFields):
    exit_code = serializers.IntegerField(default=0, min_value=0, max_value=255)


class BrokenSerializer(RefusesUnknownFields):
    reason = serializers.CharField(max_length=MAX_REASON_LENGTH, help_text="Anyone sees it.")
    nodes = ListField(
        child=serializers.CharField(max_length=128),
        source="names",
        required=False,
        max_length=1000,
        help_text="The broken rigs' names. A lease with one rig need not give it.",
    )


class SignalSerializer(RefusesUnknownFields):
    signal = SignalField(max_length=20, help_text="Such as USR1, or 10.")
    to = ChoiceField(get_args(SignalTarget), default="all")


class ChannelSerializer(RefusesUnknownFields):
    to = ChoiceField(get_args(ChannelTarget), write_only=True)
    port = serializers.IntegerField(required=False, write_only=True, min_value=1, max_value=65_535)
    node = serializers.CharField(required=False, write_only=True, max_length=128)
    ticket = serializers.CharField(read_only=True, help_text="For a WebSocket to `relay/`.")
