"""What only PostgreSQL has, and the ORM has no word for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, connection, models, transaction


def execute(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return list(cursor.fetchall()) if cursor.description else []


def reserve_ids(model: type[models.Model], count: int) -> list[int]:
    sequence = "(SELECT pg_get_serial_sequence(%s, %s)::regclass)"
    statement = f"SELECT nextval({sequence}) FROM generate_series(1, %s)"
    found = execute(statement, f'"{model._meta.db_table}"', model._meta.pk.column, count)
    return [pk for (pk,) in found]


def estimate_row_count(model: type[models.Model]) -> int:
    """Return the planner's estimate of a table's size, which is -1 before its first ANALYZE."""
    statement = "SELECT reltuples FROM pg_class WHERE oid = %s::regclass"
    [(count,)] = execute(statement, f'"{model._meta.db_table}"')
    return int(count)


def take_advisory_lock(key: int) -> None:
    """Wait for the lock, and hold it until the connection closes."""
    execute("SELECT pg_advisory_lock(%s)", key)


def create_trigram_index(name: str, table: str, columns: Sequence[str], where: str) -> None:
    """Index the columns for `icontains`. Without pg_trgm, do nothing: a search is only slower."""
    keys = ", ".join(f'UPPER("{column}") gin_trgm_ops' for column in columns)
    with suppress(DatabaseError), transaction.atomic():
        execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        execute(f"CREATE INDEX {name} ON {table} USING gin ({keys}) WHERE {where}")


def drop_index(name: str) -> None:
    execute(f"DROP INDEX IF EXISTS {name}")
