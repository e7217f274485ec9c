"""Filters and sorting for lists of jobs and nodes, the same on pages and in the API."""

import django_filters
from django.db.models import Q

from core.filters import IntegerFilter, SortFilter
from scheduler.models import JobState, Node
from scheduler.models.jobs import JobQuerySet

SORTS = {
    "id": "id",
    "name": "name",
    "owner": "owner__username",
    "priority": "effective_priority",
    "cpus": "cpus",
    "submitted": "submitted_at",
}


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    pool = django_filters.CharFilter("pool__name")
    state = django_filters.ChoiceFilter(
        choices=[("active", "Queued or running"), ("all", "Any state"), *JobState.choices],
        error_messages={"invalid_choice": f"Choose active, all, {', '.join(JobState.values)}."},
        method="by_state",
    )
    owner = django_filters.CharFilter("owner__username")
    reason = django_filters.CharFilter("reason__code", help_text="A reason's code.")
    priority = IntegerFilter("effective_priority", help_text="An effective priority.")
    array = IntegerFilter("array_id", help_text="An array's id.")
    q = django_filters.CharFilter(method="search", help_text="An id, or part of a name or owner.")
    sort = SortFilter(SORTS)

    def by_state(self, jobs: JobQuerySet, _: str, state: str) -> JobQuerySet:
        if state == "all":
            return jobs
        return jobs.active() if state == "active" else jobs.filter(state=state)

    def search(self, jobs: JobQuerySet, _: str, text: str) -> JobQuerySet:
        # Never the command: matching on it would let anyone spell it out.
        matches = Q(name__icontains=text) | Q(owner__username__icontains=text)
        if (number := text.removeprefix("#")).isdecimal() and len(number) < 19:
            matches |= Q(pk=int(number))
        return jobs.filter(matches)


class PoolFilter(django_filters.FilterSet):  # type: ignore[misc]
    pool = django_filters.CharFilter("pool__name")


class NodeFilter(PoolFilter):
    class Meta:
        model = Node
        fields = ["name", "state", "drained"]
