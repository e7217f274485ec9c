"""Pages of a table that may have millions of rows."""

from typing import Any

from django.core import paginator
from django.db.models import F, OrderBy, QuerySet

FEW = 5000
"""Of so few, all keys are asked for. A small LIMIT tempts PostgreSQL to walk the whole table."""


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
