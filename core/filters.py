from collections.abc import Container, Mapping
from typing import Any

import django_filters
from django import forms
from django.db.models import Case, F, OrderBy, QuerySet, When
from drf_spectacular.utils import extend_schema_field

from core.paging import order_nulls_last


@extend_schema_field(int)
class IntegerFilter(django_filters.NumberFilter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **options: Any) -> None:
        # Django guards SQLite against larger numbers only where the column is no foreign key.
        super().__init__(*args, **{"min_value": -(2**63), "max_value": 2**63 - 1} | options)


class SortFilter(django_filters.ChoiceFilter):  # type: ignore[misc]
    """Sorts by one of the columns, given by its public name.

    Rows without a value come last in both directions. So do `redacted` rows, where the column is
    one that redaction hides: their position would give its value away.
    """

    extra_orders: tuple[str, ...] = ()
    """Orders that a subclass adds, which have no reverse."""

    def __init__(self, columns: Mapping[str, str], redacted_columns: Container[str] = ()) -> None:
        self.columns, self.redacted_columns = columns, redacted_columns
        hint = f"Choose {', '.join(columns)}; a - before it reverses."
        hint += "".join(f" Or choose {name}." for name in self.extra_orders)
        names = [sign + name for name in columns for sign in ("", "-")] + list(self.extra_orders)
        super().__init__(
            choices=[(name, name) for name in names],
            error_messages={"invalid_choice": hint},
        )

    def filter(self, rows: QuerySet[Any], sort: str) -> QuerySet[Any]:
        if not sort:
            return rows
        column = self.columns[name := sort.removeprefix("-")]
        descending = name != sort
        # Only where it is needed, since neither the condition nor `nulls_last` can use an index.
        if name in self.redacted_columns and rows.filter(redacted=True).exists():
            visible = Case(When(redacted=False, then=column))
            return rows.order_by(OrderBy(visible, descending, nulls_last=True), "id")
        if rows.model._meta.get_field(column.partition("__")[0]).null:
            return order_nulls_last(rows, column, descending=descending)
        return rows.order_by(OrderBy(F(column), descending), "id")
