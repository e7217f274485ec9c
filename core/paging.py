"""Pagination, sorting and search for tables that may have millions of rows."""

from typing import Any, NamedTuple, TypeVar

from django.core import paginator
from django.db import connection
from django.db.models import F, OrderBy, Q, QuerySet
from django.utils.functional import cached_property

from core.sql import postgres

MAX_KEYS_AT_ONCE = 5000
"""Up to this many, all keys are fetched. A small LIMIT tempts PostgreSQL to scan the table."""
MAX_EXACT_COUNT = 1_000_000

Rows = TypeVar("Rows", bound=QuerySet[Any])


class NullsLast(NamedTuple):
    """An order by a column that may be null."""

    column: str
    descending: bool


def order_nulls_last(rows: Rows, column: str, *, descending: bool) -> Rows:
    """Order by the column and then by id, and let `Paginator` know, so that it can use an index.

    Any further change to the queryset drops that hint, which costs only speed.
    """
    ordered = rows.order_by(OrderBy(F(column), descending, nulls_last=True), "id")
    ordered.nulls_last = NullsLast(column, descending)  # type: ignore[attr-defined]
    return ordered


def narrowed(rows: Rows, condition: Q) -> Rows:
    """Filter rows that are already sorted, and keep the hint that `order_nulls_last` left."""
    kept = rows.filter(condition)
    kept.nulls_last = getattr(rows, "nulls_last", None)  # type: ignore[attr-defined]
    return kept


class Paginator(paginator.Paginator[Any]):
    """Finds a page's primary keys first, so that only its own rows are joined and read whole.

    It is not for grouped querysets, whose rows have no primary key.
    """

    def page(self, number: int | str) -> paginator.Page[Any]:
        page, rows = super().page(number), self.object_list
        if isinstance(rows, QuerySet) and self.count:
            start, stop = page.start_index() - 1, page.end_index()
            keys = _keys(rows, start, MAX_KEYS_AT_ONCE if self.count <= MAX_KEYS_AT_ONCE else stop)
            page.object_list = rows.filter(pk__in=keys[: stop - start])
        return page


class WholeTablePaginator(Paginator):
    """For an unfiltered table. If it is huge, PostgreSQL's estimate stands for the count."""

    @cached_property
    def count(self) -> int:
        rows = self.object_list
        if connection.vendor == "postgresql" and isinstance(rows, QuerySet):
            estimate = postgres.estimate_row_count(rows.model)
            if estimate > MAX_EXACT_COUNT:
                return estimate
        return super().count


def searched(rows: Rows, condition: Q) -> Rows:
    """Filter by a costly condition. If it finds few rows, it is not run again to count and page."""
    keys = list(
        rows.filter(condition).order_by().values_list("pk", flat=True)[: MAX_KEYS_AT_ONCE + 1]
    )
    return rows.filter(pk__in=keys) if len(keys) <= MAX_KEYS_AT_ONCE else rows.filter(condition)


def _keys(rows: QuerySet[Any], start: int, stop: int) -> list[Any]:
    order: NullsLast | None = getattr(rows, "nulls_last", None)
    if order is None:
        return list(rows.values_list("pk", flat=True)[start:stop])
    # No index gives nulls last in both directions, so they are fetched separately.
    is_null = Q((f"{order.column}__isnull", True))
    has_value = Q((f"{order.column}__isnull", False))
    with_value = rows.filter(has_value).order_by(OrderBy(F(order.column), order.descending), "id")
    if len(keys := _keys(with_value, start, stop)) == stop - start:
        return keys
    skip = 0 if keys else max(start - with_value.count(), 0)
    return keys + _keys(rows.filter(is_null).order_by("id"), skip, skip + stop - start - len(keys))
