"""Copying every model's rows between a SQLite file and PostgreSQL, which have the same schema.

Rows never become instances: that would be too slow, and `auto_now` and signals would alter them.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from django.apps import apps
from django.db import connection, models, transaction

from core.sql import sqlite_file
from core.sql.postgres import execute
from shunter.common.errors import ShunterError

FILLED_BY_MIGRATE = ("auth_permission", "django_content_type")

# PostgreSQL reads all else that Django stores in SQLite as it stands.
FROM_SQLITE = {"DurationField": "{} || ' microseconds'"}
# SQLite compares these as text, so they must be spelled exactly as Django would.
FROM_POSTGRES = {
    "BooleanField": "{}::int",
    "DateField": "to_char({}, 'YYYY-MM-DD')",
    "DateTimeField": "replace(to_char({}, 'YYYY-MM-DD HH24:MI:SS.US'), '.000000', '')",
    "DecimalField": "{}::text",
    "DurationField": "(extract(epoch FROM {}) * 1000000)::bigint",
    "GenericIPAddressField": "host({})",
    "JSONField": "{}::text",
    "TimeField": "replace(to_char({}, 'HH24:MI:SS.US'), '.000000', '')",
    "UUIDField": "replace({}::text, '-', '')",
}


@dataclass(frozen=True)
class Table:
    name: str
    key: str
    has_sequence: bool
    kinds: Mapping[str, str]
    """The internal type of each column's field, such as `JSONField`."""

    @property
    def quoted(self) -> str:
        return f'"{self.name}"'

    def columns(self, conversions: Mapping[str, str] = {}) -> str:
        kinds = self.kinds.items()
        return ", ".join(conversions.get(kind, "{}").format(f'"{name}"') for name, kind in kinds)


def all_tables() -> list[Table]:
    found: list[Any] = [model._meta for model in apps.get_models(include_auto_created=True)]
    return [
        Table(
            name=meta.db_table,
            key=meta.pk.column,
            has_sequence=isinstance(meta.pk, models.AutoField),
            kinds={each.column: _kind(each) for each in meta.local_concrete_fields},
        )
        for meta in found
        if meta.managed and not meta.proxy
    ]


def _kind(field: Any) -> str:
    return _kind(field.target_field) if field.is_relation else str(field.get_internal_type())


def require_empty_postgres() -> None:
    existing = set(connection.introspection.table_names()).difference(FILLED_BY_MIGRATE)
    for table in all_tables():
        if table.name in existing and execute(f"SELECT 1 FROM {table.quoted} LIMIT 1"):
            raise ShunterError(
                f"The database in DATABASE_URL already holds data, in {table.name}. "
                "Give an empty one."
            )


def to_postgres(source: sqlite3.Connection) -> int:
    """Copy all rows or none into a migrated, empty database, and return how many there were."""
    tables = all_tables()
    all_names = ", ".join(table.quoted for table in tables)
    with transaction.atomic():
        execute(f"LOCK TABLE {all_names}")
        require_empty_postgres()
        execute(f"TRUNCATE {all_names}")
        with _without_indexes([table.name for table in tables]):
            count = sum(_load(table, source) for table in tables)
        execute(f"ANALYZE {all_names}")
    return count


@contextmanager
def _without_indexes(names: list[str]) -> Iterator[None]:
    """Drop indexes and foreign keys, and rebuild them after the block: far quicker than by row."""
    keys = """
        SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname),
               format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s',
                      conrelid::regclass, conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY(%s::regclass[])
    """
    indexes = """
        SELECT format('DROP INDEX %%s', indexrelid::regclass), pg_get_indexdef(indexrelid)
        FROM pg_index WHERE NOT indisunique AND indrelid = ANY(%s::regclass[])
    """
    pairs = [*execute(indexes, names), *execute(keys, names)]
    for drop, _ in pairs:
        execute(drop)
    yield
    for _, create in pairs:
        execute(create)


def _load(table: Table, source: sqlite3.Connection) -> int:
    in_order = f'FROM {table.quoted} ORDER BY "{table.key}"'
    rows, count = source.execute(f"SELECT {table.columns(FROM_SQLITE)} {in_order}"), 0
    statement = f"COPY {table.quoted} ({table.columns()}) FROM STDIN"
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                count += 1
                copy.write_row(row)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        # PostgreSQL lags behind our writes, so its line number says which row failed.
        _, _, where = (error.diag.context or "").rpartition(f"COPY {table.name}, line ")
        line = int(where.split()[0].rstrip(",:")) if where else count
        [(key,)] = source.execute(f'SELECT "{table.key}" {in_order} LIMIT 1 OFFSET {line - 1}')
        raise ShunterError(
            f"PostgreSQL refuses the row of {table.name} with {table.key} {key}: "
            f"{error.diag.message_primary or error}. Nothing was copied."
        ) from error
    if table.has_sequence:
        # The highest key is not enough: that of a deleted job would be given out again.
        last = f"""
            SELECT max(n) FROM (SELECT seq AS n FROM sqlite_sequence WHERE name = ?
                                UNION ALL SELECT max("{table.key}") FROM {table.quoted})
        """
        [(last_id,)] = source.execute(last, [table.name])
        execute("SELECT setval(%s, %s, false)", _sequence(table), (last_id or 0) + 1)
    return count


def to_sqlite(file: Path) -> None:
    """Replace the file's rows with PostgreSQL's, as of one moment and without blocking writers."""
    with sqlite_file.connect(file) as target, transaction.atomic():
        execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144; BEGIN")
        for table in all_tables():
            target.execute(f"DELETE FROM {table.quoted}")
            slots = ", ".join("?" * len(table.kinds))
            with connection.connection.cursor(name="rows") as rows:
                rows.execute(f"SELECT {table.columns(FROM_POSTGRES)} FROM {table.quoted}")
                insert = f"INSERT INTO {table.quoted} ({table.columns()}) VALUES ({slots})"
                while batch := rows.fetchmany(500):  # A row of output may hold most of a megabyte.
                    target.executemany(insert, batch)
            if table.has_sequence:
                [(last,)] = execute(
                    f"SELECT last_value - 1 + is_called::int FROM {_sequence(table)}"
                )
                target.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table.name])
                target.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table.name, last])
        target.execute("COMMIT")


def _sequence(table: Table) -> str:
    [(name,)] = execute("SELECT pg_get_serial_sequence(%s, %s)", table.quoted, table.key)
    return str(name)
