"""Pages of a table that may have millions of rows."""

from typing import Any, TypeVar

from django.core import paginator
from django.db import connection
from django.db.models import F, OrderBy, Q, QuerySet
from django.utils.functional import cached_property

FEW = 5000
"""Of so few, all keys are asked for. A small LIMIT tempts PostgreSQL to walk the whole table."""
COUNTED_UP_TO = 1_000_000

Rows = TypeVar("Rows", bound=QuerySet[Any])


class Paginator(paginator.Paginator[Any]):
    """Finds a page's keys first, so that only its own rows are joined to others and read whole."""

    def page(self, number: int | str) -> paginator.Page[Any]:
        page, rows = super().page(number), self.object_list
        # Sums over groups have no keys.
        if isinstance(rows, QuerySet) and self.count and rows.query.group_by is None:
            start, stop = page.start_index() - 1, page.end_index()
            keys = _keys(rows, start, FEW if self.count <= FEW else stop)
            page.object_list = rows.filter(pk__in=keys[: stop - start])
        return page


class Estimating(Paginator):
    """For the admin site: of a whole table with millions of rows, PostgreSQL's guess will do."""

    @cached_property
    def count(self) -> int:
        rows = self.object_list
        if (
            connection.vendor == "postgresql"
            and isinstance(rows, QuerySet)
            and not rows.query.where
        ):
            with connection.cursor() as cursor:
                sql = "SELECT reltuples FROM pg_class WHERE oid = %s::regclass"
                cursor.execute(sql, [rows.model._meta.db_table])
                if (guess := int(cursor.fetchone()[0])) > COUNTED_UP_TO:
                    return guess
        return super().count


def searched(rows: Rows, condition: Q) -> Rows:
    """Most searches find little, and those are run once, not for the count and again for a page."""
    keys = list(rows.filter(condition).order_by().values_list("pk", flat=True)[: FEW + 1])
    return rows.filter(pk__in=keys) if len(keys) <= FEW else rows.filter(condition)


def _keys(rows: QuerySet[Any], start: int, stop: int) -> list[Any]:
    first, *others = rows.query.order_by or ["pk"]
    if not (isinstance(first, OrderBy) and first.nulls_last and isinstance(first.expression, F)):
        return list(rows.values_list("pk", flat=True)[start:stop])
    # No index gives nulls last in both directions, so they are asked for apart.
    is_null = f"{first.expression.name}__isnull"
    plainly = OrderBy(first.expression, descending=first.descending)
    valued = rows.filter(**{is_null: False}).order_by(plainly, *others)
    if len(keys := _keys(valued, start, stop)) == stop - start:
        return keys
    skip = 0 if keys else max(start - valued.count(), 0)
    nulls = rows.filter(**{is_null: True}).order_by(*others)
    return keys + _keys(nulls, skip, skip + stop - start - len(keys))
