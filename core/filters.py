from collections.abc import Mapping
from typing import Any

import django_filters
from django import forms
from django.db.models import F, QuerySet
from drf_spectacular.utils import extend_schema_field


@extend_schema_field(int)
class IntegerFilter(django_filters.NumberFilter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **options: Any) -> None:
        # Django guards SQLite against larger numbers only where the column is no foreign key.
        super().__init__(*args, **{"min_value": -(2**63), "max_value": 2**63 - 1} | options)


class SortFilter(django_filters.ChoiceFilter):  # type: ignore[misc]
    """One of the columns, by its public name. Rows without a value come last either way."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self.columns = columns
        hint = f"Choose {', '.join(columns)}; a - before it reverses."
        super().__init__(
            choices=[(sign + name, sign + name) for name in columns for sign in ("", "-")],
            error_messages={"invalid_choice": hint},
        )

    def filter(self, rows: QuerySet[Any], sort: str) -> QuerySet[Any]:
        if not sort:
            return rows
        name = self.columns[sort.removeprefix("-")]
        order = F(name).desc if sort.startswith("-") else F(name).asc
        # Saying so where there can be no null would keep PostgreSQL from using an index.
        may_be_null = any(field.null for field in rows.model._meta.fields if field.name == name)
        return rows.order_by(order(nulls_last=may_be_null or None), "id")
