"""Filters and sorting for lists of jobs and nodes, the same on pages and in the API."""

import django_filters
from django import forms
from django.db.models import Q, QuerySet

from scheduler.models import Job, JobState, Node
from scheduler.models.jobs import JobQuerySet

SORTS = {
    "id": "id",
    "name": "name",
    "owner": "owner__username",
    "priority": "effective_priority",
    "cpus": "cpus",
    "submitted": "submitted_at",
}


class IntegerFilter(django_filters.NumberFilter):  # type: ignore[misc]
    field_class = forms.IntegerField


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
    q = django_filters.CharFilter(method="search", help_text="An id, or part of a name or owner.")
    sort = django_filters.ChoiceFilter(
        choices=[(sign + name, sign + name) for name in SORTS for sign in ("", "-")],
        error_messages={"invalid_choice": f"Choose {', '.join(SORTS)}; a - before it reverses."},
        method="in_order",
    )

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

    def in_order(self, jobs: JobQuerySet, _: str, sort: str) -> QuerySet[Job]:
        name = sort.removeprefix("-")
        return jobs.order_by(sort.replace(name, SORTS[name]), "id")


class NodeFilter(django_filters.FilterSet):  # type: ignore[misc]
    pool = django_filters.CharFilter("pool__name")

    class Meta:
        model = Node
        fields = ["name", "state", "drained"]
