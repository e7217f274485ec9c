from typing import Any

from rest_framework import mixins, serializers
from rest_framework.viewsets import GenericViewSet

from core.access import user_of
from core.api.serializers import ByName
from scheduler.api.fields import OptionalChoiceField
from scheduler.models import Cause, Event, JobState
from scheduler.queries.filters import EventFilter


class EventSerializer(serializers.ModelSerializer[Event]):
    """In a private pool, an event of another's job has no `by`, and only its kind as `text`."""

    node = ByName(read_only=True, allow_null=True)
    pool = ByName(read_only=True, allow_null=True)
    from_state = OptionalChoiceField(JobState.choices)
    to_state = OptionalChoiceField(JobState.choices)
    cause = OptionalChoiceField(Cause.choices)
    by = serializers.CharField(source="shown_by", allow_null=True)
    text = serializers.CharField(source="shown_text")

    class Meta:
        model = Event
        fields = [
            *("id", "at", "kind", "job", "node", "pool", "from_state", "to_state"),
            *("cause", "try_number", "final", "by", "text"),
        ]


class EventViewSet(mixins.ListModelMixin, GenericViewSet[Event]):
    """What happened to jobs and nodes, the oldest first."""

    queryset = Event.objects.select_related("node", "pool", "by")
    serializer_class = EventSerializer
    filterset_class = EventFilter

    def filter_queryset(self, queryset: Any) -> Any:
        return super().filter_queryset(queryset.seen_by(user_of(self.request)))
