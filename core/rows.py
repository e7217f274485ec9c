"""Writing thousands of rows. `bulk_create` would spend seconds on instances and their SQL."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from django.db import connection, models

from core.batches import batches

MOST_PARAMETERS = 30_000

Row = Mapping[str, Any]
"""By a field's name, with `_id` for a key. Each row of one call has the same fields."""


def insert(model: type[models.Model], rows: Sequence[Row]) -> list[int]:
    """The other fields get their defaults. Returns the new keys, in order."""
    if not rows:
        return []
    given, blank = _fields(model, rows[0]), model()
    usual = {
        field: field.get_db_prep_save(value, connection)
        for field in model._meta.concrete_fields
        if field not in given and (value := getattr(blank, field.attname)) is not None
    }
    columns = [_column(field) for field in (*given, *usual)]
    # Half of a row may be defaults, which as parameters would be converted for each row.
    literals = (_literal(value) for value in usual.values())
    head = f"INSERT INTO {_quote(model._meta.db_table)} ({', '.join(columns)}) VALUES "
    slots, keys = f"({', '.join([*['%s'] * len(given), *literals])})", []
    with connection.cursor() as cursor:
        for some in batches(_prepared(given, rows), MOST_PARAMETERS // len(given)):
            values = [value for row in some for value in row]
            sql = f"{head}{', '.join([slots] * len(some))} RETURNING {_column(model._meta.pk)}"
            cursor.execute(sql, values)
            keys += [key for (key,) in cursor.fetchall()]
    return keys


def update(model: type[models.Model], rows: Mapping[int, Row]) -> None:
    """By key."""
    if not rows:
        return
    given = _fields(model, next(iter(rows.values())))
    changes = ", ".join(f"{_column(field)} = %s" for field in given)
    sql = (
        f"UPDATE {_quote(model._meta.db_table)} SET {changes} WHERE {_column(model._meta.pk)} = %s"
    )
    values = _prepared(given, list(rows.values()))
    with connection.cursor() as cursor:
        cursor.executemany(sql, [(*row, key) for row, key in zip(values, rows, strict=True)])


def _fields(model: type[models.Model], row: Row) -> list[Any]:
    return [model._meta.get_field(name) for name in row]


def _prepared(fields: Sequence[Any], rows: Sequence[Row]) -> list[tuple[Any, ...]]:
    columns = []
    for field in fields:
        values = [row[field.attname] for row in rows]
        columns.append(list(map(prepare, values)) if (prepare := _preparer(field)) else values)
    return list(zip(*columns, strict=True))


def _preparer(field: Any) -> Callable[[Any], Any] | None:
    prepare = partial(field.get_db_prep_save, connection=connection)
    if isinstance(field, models.DateTimeField):
        return cache(prepare)
    return prepare if isinstance(field, models.JSONField | models.UUIDField) else None


def _literal(value: object) -> str:
    return str(connection.schema_editor().quote_value(value)).replace("%", "%%")


def _column(field: Any) -> str:
    return _quote(field.column)


def _quote(name: str) -> str:
    return connection.ops.quote_name(name)
