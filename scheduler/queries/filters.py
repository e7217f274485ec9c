"""Filters and sorting for lists of jobs, nodes and events, the same on pages and in the API."""

import re
from datetime import datetime
from typing import Any, cast

import django_filters
from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.db.models.lookups import Exact

from core.filters import IntegerFilter, SortFilter
from core.paging import searched
from scheduler.forms.fields import MomentField
from scheduler.models import ACTIVE, Attempt, EventKind, ExternalJob, JobState, Node, Pool
from scheduler.models.hostlists import expand_hostlist
from scheduler.models.jobs import JobQuerySet
from scheduler.models.validators import validate_pairs
from scheduler.queries import job_ids
from scheduler.sbatch.dependencies import JobId, job_id

MAX_IDS = 200
SORTS = {
    "id": "id",
    "name": "name",
    "owner": "owner__username",
    "priority": "effective_priority",
    "cpus": "cpus",
    "submitted": "submitted_at",
}


class MomentFilter(django_filters.DateTimeFilter):  # type: ignore[misc]
    field_class = MomentField


class WrittenIdsField(forms.CharField):
    def clean(self, value: Any) -> list[JobId]:
        words = super().clean(value).split(",") if value else []
        if len(words) > MAX_IDS:
            raise ValidationError(f"Give at most {MAX_IDS} ids.")
        try:
            return list(map(job_id, words))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class JobIdsFilter(django_filters.CharFilter):  # type: ignore[misc]
    field_class = WrittenIdsField

    def filter(self, jobs: QuerySet[Any], ids: list[JobId]) -> QuerySet[Any]:
        return jobs.filter(job_ids.condition(ids)) if ids else jobs


class PairField(forms.CharField):
    def clean(self, value: Any) -> tuple[str, str] | None:
        if not (text := super().clean(value)):
            return None
        key, equals, wanted = text.partition("=")
        if not equals:
            raise ValidationError("Write it as KEY=VALUE.")
        validate_pairs({key: wanted})
        return key, wanted


class MetadataFilter(django_filters.CharFilter):  # type: ignore[misc]
    field_class = PairField

    def filter(self, jobs: QuerySet[Any], pair: tuple[str, str] | None) -> QuerySet[Any]:
        if not pair:
            return jobs
        # Without the cast, SQLite would read a value such as 12 as a number, and match nothing.
        value = Cast(KeyTextTransform(pair[0], "metadata"), TextField())
        return jobs.filter(Exact(value, pair[1]), metadata__isnull=False, redacted=False)


class JobSort(SortFilter):
    extra_orders = ("turn",)

    def filter(self, jobs: QuerySet[Any], sort: str) -> QuerySet[Any]:
        if sort != "turn":
            return super().filter(jobs, sort)
        pool = Pool.objects.filter(name=self.parent.form.cleaned_data.get("pool")).first()
        return cast(JobQuerySet, jobs).active().in_display_order(pool)


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    """Filters jobs that have been through `seen_by`."""

    pool = django_filters.CharFilter(method="by_pool")
    state = django_filters.ChoiceFilter(
        choices=[("active", "Queued or running"), ("all", "Any state"), *JobState.choices],
        error_messages={"invalid_choice": f"Choose active, all, {', '.join(JobState.values)}."},
        method="by_state",
    )
    owner = django_filters.CharFilter(method="by_owner", help_text="Or an account of nobody's.")
    slurm_id = django_filters.CharFilter("external__label", help_text="Such as 12, or 7_3.")
    reason = django_filters.CharFilter("reason__code", help_text="A reason's code.")
    priority = IntegerFilter("effective_priority", help_text="An effective priority.")
    array = IntegerFilter("array_id", help_text="An array's id.")
    ids = JobIdsFilter(help_text="Such as 12,14_3. The id of an array's first job names all of it.")
    name = django_filters.CharFilter(method="by_name", help_text="A whole name.")
    meta = MetadataFilter(help_text="A pair in its metadata, such as branch=main.")
    active_since = MomentFilter(method="by_activity", help_text="It had not ended by this time.")
    node = django_filters.CharFilter(method="by_node", help_text="It runs there, or a try did.")
    since = MomentFilter("submitted_at", "gte", help_text="It was submitted then or later.")
    until = MomentFilter("submitted_at", "lt", help_text="It was submitted before then.")
    started_since = MomentFilter("started_at", "gte")
    started_until = MomentFilter("started_at", "lt")
    finished_since = MomentFilter("finished_at", "gte")
    finished_until = MomentFilter("finished_at", "lt")
    q = django_filters.CharFilter(method="search", help_text="An id, or part of a name or owner.")
    sort = JobSort(SORTS, redacted_columns=("name", "owner"))

    def by_pool(self, jobs: JobQuerySet, _: str, name: str) -> JobQuerySet:
        return jobs.filter(pool__in=_keys(Pool.objects.filter(name=name)))

    def by_state(self, jobs: JobQuerySet, _: str, state: str) -> JobQuerySet:
        if state == "all":
            return jobs
        return jobs.active() if state == "active" else jobs.filter(state=state)

    def by_owner(self, jobs: JobQuerySet, _: str, name: str) -> JobQuerySet:
        user = User.objects.filter(username=name).first()
        theirs = Q(owner=user) if user else Q(owner=None, external__account=name)
        return jobs.filter(theirs & Q(redacted=False))

    def by_name(self, jobs: JobQuerySet, _: str, name: str) -> JobQuerySet:
        return jobs.filter(Q(name=name) & Q(redacted=False))

    def by_node(self, jobs: JobQuerySet, _: str, name: str) -> JobQuerySet:
        # An outside system gives a job's nodes as one hostlist.
        alike = ExternalJob.objects.filter(hosts__contains=re.split("[0-9]", name)[0])
        lists = alike.values_list("hosts", flat=True).distinct()
        outside = alike.filter(hosts__in=[each for each in lists if name in expand_hostlist(each)])
        own = Attempt.objects.filter(node_name=name)
        return jobs.filter(Q(pk__in=own.values("job")) | Q(pk__in=outside.values("job")))

    def by_activity(self, jobs: JobQuerySet, _: str, since: datetime) -> JobQuerySet:
        return jobs.filter(Q(state__in=ACTIVE) | Q(finished_at__gte=since))

    def search(self, jobs: JobQuerySet, _: str, text: str) -> JobQuerySet:
        # Never the command: matching on it would let anyone spell it out.
        # Each arm has an index and no join. Only the names of finished jobs are in theirs.
        named = Q(name__icontains=text) & (Q(finished_at__isnull=False) | Q(state__in=ACTIVE))
        named |= Q(owner__in=_keys(User.objects.filter(username__icontains=text)))
        if (
            unowned := ExternalJob.objects.filter(job__owner=None, account__icontains=text)
        ).exists():
            named |= Q(pk__in=unowned.values("pk"))
        matches = (named & Q(redacted=False)) | Q(
            pk__in=_keys(ExternalJob.objects.filter(label=text))
        )
        if (number := text.removeprefix("#")).isdecimal() and len(number) < 19:
            matches |= Q(pk=int(number))
        return searched(jobs, matches)


def _keys(rows: QuerySet[Any]) -> list[int]:
    return list(rows.values_list("pk", flat=True))


class PoolFilter(django_filters.FilterSet):  # type: ignore[misc]
    pool = django_filters.CharFilter("pool__name")


class NodeFilter(PoolFilter):
    class Meta:
        model = Node
        fields = ["name", "state", "drained", "quarantined", "suspect"]


class EventFilter(django_filters.FilterSet):  # type: ignore[misc]
    job = IntegerFilter("job_id", help_text="A job's id.")
    node = django_filters.CharFilter(method="by_node", help_text="A node's name.")
    pool = django_filters.CharFilter(method="by_pool")
    kind = django_filters.ChoiceFilter(
        choices=EventKind.choices,
        error_messages={"invalid_choice": f"Choose one of {', '.join(EventKind.values)}."},
    )
    since = MomentFilter("at", "gte", help_text="A time in ISO 8601. Without a zone, it is in UTC.")

    def by_node(self, events: QuerySet[Any], _: str, name: str) -> QuerySet[Any]:
        return events.filter(node__in=_keys(Node.objects.filter(name=name)))

    def by_pool(self, events: QuerySet[Any], _: str, name: str) -> QuerySet[Any]:
        return events.filter(pool__in=_keys(Pool.objects.filter(name=name)))
