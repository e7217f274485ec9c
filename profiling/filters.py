"""Filters and sorting for lists of runs, the same on pages and in the API."""

from datetime import timedelta
from decimal import Decimal

import django_filters
from django.db.models import Q, QuerySet
from django.utils import timezone

from core.filters import IntegerFilter, SortFilter
from core.paging import searched
from profiling.models import ProfileRun

Runs = QuerySet[ProfileRun]

SORTS = {
    "id": "id",
    "started": "started_at",
    "user": "user",
    "cpu_time": "cpu_time_s",
    "peak_rss": "peak_rss_kib",
    **{name: name for name in ("cpu_efficiency", "memory_efficiency", "gpu_efficiency")},
    **{name: name for name in ("idle_cpu_hours", "idle_memory_gb_hours", "idle_gpu_hours")},
}


class BelowFilter(django_filters.NumberFilter):  # type: ignore[misc]
    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, "lt", min_value=0, help_text="A share: 0.2 is 20%.")

    def filter(self, runs: Runs, share: Decimal | None) -> Runs:
        return runs if share is None else runs.filter(**{f"{self.field_name}__lt": float(share)})


class ProfileFilter(django_filters.FilterSet):  # type: ignore[misc]
    """Filters a queryset that `seen_by` has annotated."""

    cluster = django_filters.CharFilter()
    job = IntegerFilter()
    user = django_filters.CharFilter(method="named")
    name = django_filters.CharFilter(method="named")
    outcome = django_filters.CharFilter()
    q = django_filters.CharFilter(
        method="search", help_text="A job's id, or part of a name or user."
    )
    days = IntegerFilter(
        method="recent", min_value=1, max_value=36_500, help_text="Started within."
    )
    cpu_efficiency_below = BelowFilter("cpu_efficiency")
    memory_efficiency_below = BelowFilter("memory_efficiency")
    gpu_efficiency_below = BelowFilter("gpu_efficiency")
    sort = SortFilter(SORTS, redacted_columns=["user"])

    def named(self, runs: Runs, column: str, text: str) -> Runs:
        return runs.filter(Q((column, text), redacted=False))

    def search(self, runs: Runs, _: str, text: str) -> Runs:
        if (number := text.removeprefix("#")).isdecimal() and len(number) < 19:
            return runs.filter(job=int(number))
        named = Q(name__icontains=text) | Q(user__icontains=text)
        return searched(runs, named & Q(redacted=False))

    def recent(self, runs: Runs, _: str, days: int) -> Runs:
        return runs.filter(started_at__gte=timezone.now() - timedelta(days=days))
