"""Writing thousands of rows at once.

These skip model instances and the query compiler, on which `bulk_create` and `bulk_update` spend
seconds for 10,000 rows. Like those, they send no signals and validate nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from django.db import connection, connections, models

from core.batches import batches
from core.sql import postgres

MAX_PARAMETERS = 30_000
MAX_ROWS_PER_INSERT = 1000

Row = Mapping[str, Any]
"""Values by field name, with `_id` for a foreign key. The rows of one call have the same fields."""
Model = type[models.Model]


def insert(model: Model, rows: Sequence[Row]) -> list[int]:
    """Insert the rows and return their primary keys, in order. Other fields get their defaults."""
    if not rows:
        return []
    key = model._meta.pk.attname
    if key in rows[0]:
        insert_without_ids(model, rows)
        return [row[key] for row in rows]
    columns, defaults = _prepare_columns(model, rows), _prepare_defaults(model, rows[0])
    if connection.vendor != "postgresql":
        return _insert_into_sqlite(model, columns, defaults)
    ids = postgres.reserve_ids(model, len(rows))  # COPY returns nothing.
    _copy_into_postgres(model, {_column(model, key): ids, **columns}, defaults)
    return ids


def insert_without_ids(model: Model, rows: Sequence[Row]) -> None:
    """Insert as `insert` does, but spare PostgreSQL the query that reserves the keys."""
    if rows:
        write = _copy_into_postgres if connection.vendor == "postgresql" else _insert_into_sqlite
        write(model, _prepare_columns(model, rows), _prepare_defaults(model, rows[0]))


def insert_instances(instances: Sequence[models.Model]) -> None:
    """Insert unsaved instances of one model, and give each its primary key."""
    if not instances:
        return
    model = type(instances[0])
    names = [field.attname for field in model._meta.concrete_fields if not field.primary_key]
    ids = insert(model, [{name: vars(each)[name] for name in names} for each in instances])
    alias = connection.alias
    for instance, pk in zip(instances, ids, strict=True):
        instance.pk, instance._state.adding, instance._state.db = pk, False, alias


def update(model: Model, rows: Mapping[int, Row]) -> None:
    """Give each row values of its own. `rows` maps a primary key to the fields to change."""
    if not rows:
        return
    columns = _prepare_columns(model, list(rows.values()))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"{_update_prefix(model, *next(iter(rows.values())))} = %s",
            list(zip(*columns.values(), rows, strict=True)),
        )


def update_all(model: Model, ids: Iterable[int], **values: Any) -> int:
    """Give the same values to the rows with these primary keys, and return how many there were."""
    database, count = connections[connection.alias], 0
    prepared = [_field(model, name).get_db_prep_save(v, database) for name, v in values.items()]
    with database.cursor() as cursor:
        for batch in batches(ids):
            # As parameters, the keys would take longer to bind than the rows to write.
            listed = ", ".join(map(str, map(int, batch)))
            cursor.execute(f"{_update_prefix(model, *values)} IN ({listed})", prepared)
            count += cursor.rowcount
    return count


def add_up(model: Model, rows: Sequence[Row], *, key: Sequence[str]) -> None:
    """Insert the rows. Where one with the same unique key exists, add the other fields to it."""
    if not rows:
        return
    table, columns = _table(model), _prepare_columns(model, rows)
    unique = [_column(model, name) for name in key]
    placeholders = ", ".join(["%s"] * len(columns))
    sums = (f"{name} = {table}.{name} + excluded.{name}" for name in columns if name not in unique)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})"
            f" ON CONFLICT ({', '.join(unique)}) DO UPDATE SET {', '.join(sums)}",
            list(zip(*columns.values(), strict=True)),
        )


def _insert_into_sqlite(
    model: Model, columns: Mapping[str, list[Any]], defaults: Mapping[str, Any]
) -> list[int]:
    """Insert, and return the row ids. RETURNING needs SQLite 3.35, and RHEL 9 has 3.34."""
    # The defaults are bound once for a statement, and not for each row.
    selected = ", ".join(["*", *["%s"] * len(defaults)])
    prefix = f"INSERT INTO {_table(model)} ({', '.join([*columns, *defaults])}) SELECT {selected}"
    placeholders = f"({', '.join(['%s'] * len(columns))})"
    batch_size = min(MAX_PARAMETERS // len(columns), MAX_ROWS_PER_INSERT)
    ids: list[int] = []
    with connection.cursor() as cursor:
        for batch in batches(zip(*columns.values(), strict=True), batch_size):
            cursor.execute(
                f"{prefix} FROM (VALUES {', '.join([placeholders] * len(batch))})",
                [*defaults.values(), *(value for row in batch for value in row)],
            )
            # SQLite has one writer at a time, so a statement's ids are consecutive.
            ids += range(cursor.lastrowid - len(batch) + 1, cursor.lastrowid + 1)
    return ids


def _copy_into_postgres(
    model: Model, columns: Mapping[str, list[Any]], defaults: Mapping[str, Any]
) -> None:
    statement = f"COPY {_table(model)} ({', '.join([*columns, *defaults])}) FROM STDIN"
    tail = tuple(defaults.values())
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(statement) as copy,
    ):
        for row in zip(*columns.values(), strict=True):
            copy.write_row(row + tail)


def _prepare_columns(model: Model, rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Map each quoted column to its values, in the form that the database driver takes."""
    columns, database = {}, connections[connection.alias]  # Each use of the proxy is slow.
    for name in rows[0]:
        field, values = _field(model, name), [row[name] for row in rows]
        prepare = partial(field.get_db_prep_save, connection=database)
        if isinstance(field, models.DateTimeField):
            values = list(map(cache(prepare), values))
        elif isinstance(field, models.JSONField):
            # Most rows have the same few values, which are quicker to tell apart than to encode.
            keys = list(map(repr, values))
            distinct = dict(zip(keys, values, strict=True))
            values = list(map({key: prepare(each) for key, each in distinct.items()}.get, keys))
        elif isinstance(field, models.UUIDField):
            values = list(map(prepare, values))
        columns[_column(model, name)] = values
    return columns


def _prepare_defaults(model: Model, given: Row) -> dict[str, Any]:
    """Map the quoted column of each field that is not given to its default, unless that is NULL."""
    return {
        _column(model, field.attname): field.get_db_prep_save(default, connection)
        for field in model._meta.concrete_fields
        if field.attname not in given
        and field.db_default is models.NOT_PROVIDED
        and not field.primary_key
        and (default := field.get_default()) is not None
    }


@cache
def _update_prefix(model: Model, *names: str) -> str:
    changes = ", ".join(f"{_column(model, name)} = %s" for name in names)
    return f"UPDATE {_table(model)} SET {changes} WHERE {_column(model, model._meta.pk.attname)}"


def _field(model: Model, name: str) -> Any:
    return model._meta.get_field(name)


def _table(model: Model) -> str:
    return f'"{model._meta.db_table}"'


def _column(model: Model, name: str) -> str:
    return f'"{_field(model, name).column}"'
