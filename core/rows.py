"""Writing thousands of rows. `bulk_create` would spend seconds on instances and their SQL."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from django.db import connection, connections, models
from django.db.models.base import ModelState

from core.batches import batches

MAX_PARAMETERS = 30_000
MAX_ROWS = 1000

Row = Mapping[str, Any]
"""By a field's name, with `_id` for a key. Each row of one call has the same fields."""
M = TypeVar("M", bound=models.Model)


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
    write = _copy if connection.vendor == "postgresql" else _insert
    return write(model, [*given, *usual], _prepared(given, rows), list(usual.values()))


def save(instances: Sequence[models.Model]) -> None:
    """New ones of one model, which get their keys."""
    meta = instances[0]._meta
    names = [field.attname for field in meta.concrete_fields if not field.primary_key]
    keys = insert(meta.model, [{name: vars(each)[name] for name in names} for each in instances])
    for instance, key in zip(instances, keys, strict=True):
        instance.pk, instance._state.adding, instance._state.db = key, False, connection.alias


def copy(instance: M) -> M:
    """Of a new one. This is a few times as quick as making another, or as `copy.copy`."""
    twin = object.__new__(type(instance))
    vars(twin).update(vars(instance), _state=ModelState())
    twin._state.fields_cache = dict(instance._state.fields_cache)
    return twin


def update(model: type[models.Model], rows: Mapping[int, Row]) -> None:
    """By key."""
    if not rows:
        return
    given = _fields(model, next(iter(rows.values())))
    changes = ", ".join(f"{_columns(field)} = %s" for field in given)
    sql = f"UPDATE {_table(model)} SET {changes} WHERE {_columns(model._meta.pk)} = %s"
    values = _prepared(given, list(rows.values()))
    with connection.cursor() as cursor:
        cursor.executemany(sql, [(*row, key) for row, key in zip(values, rows, strict=True)])


def _insert(
    model: type[models.Model], fields: list[Any], rows: list[tuple[Any, ...]], tail: list[Any]
) -> list[int]:
    # Half of a row may be defaults, which as parameters would be converted for each row.
    literals = (str(connection.schema_editor().quote_value(v)).replace("%", "%%") for v in tail)
    slots, keys = f"({', '.join([*['%s'] * len(rows[0]), *literals])})", []
    with connection.cursor() as cursor:
        for some in batches(rows, min(MAX_PARAMETERS // len(rows[0]), MAX_ROWS)):
            cursor.execute(
                f"INSERT INTO {_table(model)} ({_columns(*fields)}) "
                f"VALUES {', '.join([slots] * len(some))} RETURNING {_columns(model._meta.pk)}",
                [value for row in some for value in row],
            )
            keys += [key for (key,) in cursor.fetchall()]
    return keys


def _copy(
    model: type[models.Model], fields: list[Any], rows: list[tuple[Any, ...]], tail: list[Any]
) -> list[int]:
    """COPY returns nothing, so the keys are drawn first."""
    key = model._meta.pk
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if key not in fields:
            sequence = "(SELECT pg_get_serial_sequence(%s, %s)::regclass)"
            drawn: list[Any] = [_table(model), key.column, len(rows)]
            cursor.execute(f"SELECT nextval({sequence}) FROM generate_series(1, %s)", drawn)
            rows = [new + row for new, row in zip(cursor.fetchall(), rows, strict=True)]
            fields = [key, *fields]
        with cursor.copy(f"COPY {_table(model)} ({_columns(*fields)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row((*row, *tail))
    place = fields.index(key)
    return [row[place] for row in rows]


def _fields(model: type[models.Model], row: Row) -> list[Any]:
    return [model._meta.get_field(name) for name in row]


def _prepared(fields: Sequence[Any], rows: Sequence[Row]) -> list[tuple[Any, ...]]:
    columns, database = [], connections[connection.alias]  # Each use of the proxy is slow.
    for field in fields:
        values = [row[field.attname] for row in rows]
        prepare = partial(field.get_db_prep_save, connection=database)
        if isinstance(field, models.DateTimeField):
            values = list(map(cache(prepare), values))
        elif isinstance(field, models.JSONField | models.UUIDField):
            values = list(map(prepare, values))
        columns.append(values)
    return list(zip(*columns, strict=True))


def _table(model: type[models.Model]) -> str:
    return connection.ops.quote_name(model._meta.db_table)


def _columns(*fields: Any) -> str:
    return ", ".join(connection.ops.quote_name(field.column) for field in fields)
