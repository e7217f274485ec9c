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
from django.core.management import call_command
from django.db import connection, models, transaction

from shunter.cli.storage import embedded, schema
from shunter.errors import ShunterError

MADE_BY_MIGRATE = ("auth_permission", "django_content_type")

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
    counts_keys: bool
    kinds: Mapping[str, str]
    """The kind of field in each column."""

    @property
    def quoted(self) -> str:
        return f'"{self.name}"'

    def columns(self, conversions: Mapping[str, str] = {}) -> str:
        kinds = self.kinds.items()
        return ", ".join(conversions.get(kind, "{}").format(f'"{name}"') for name, kind in kinds)


def every_table() -> list[Table]:
    found: list[Any] = [model._meta for model in apps.get_models(include_auto_created=True)]
    return [
        Table(
            name=meta.db_table,
            key=meta.pk.column,
            counts_keys=isinstance(meta.pk, models.AutoField),
            kinds={each.column: _kind(each) for each in meta.local_concrete_fields},
        )
        for meta in found
        if meta.managed and not meta.proxy
    ]


def _kind(field: Any) -> str:
    return _kind(field.target_field) if field.is_relation else str(field.get_internal_type())


def require_empty_postgres() -> None:
    there = set(connection.introspection.table_names()).difference(MADE_BY_MIGRATE)
    for table in every_table():
        if table.name in there and _ask(f"SELECT 1 FROM {table.quoted} LIMIT 1"):
            raise ShunterError(
                f"The database in DATABASE_URL already holds data, in {table.name}. "
                "Give an empty one."
            )


def to_postgres(source: sqlite3.Connection) -> int:
    """All or nothing. Returns how many rows."""
    require_empty_postgres()
    if schema.postgres_is_behind():
        call_command("migrate", verbosity=0)
    tables = every_table()
    every_name = ", ".join(table.quoted for table in tables)
    with transaction.atomic():
        _ask(f"LOCK TABLE {every_name}")
        require_empty_postgres()
        _ask(f"TRUNCATE {every_name}")
        with _without_indexes([table.name for table in tables]):
            count = sum(_load(table, source) for table in tables)
        _ask(f"ANALYZE {every_name}")
    return count


@contextmanager
def _without_indexes(names: list[str]) -> Iterator[None]:
    """Building indexes and checking keys once is many times as quick as for each row."""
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
    pairs = [*_ask(indexes, names), *_ask(keys, names)]
    for drop, _ in pairs:
        _ask(drop)
    yield
    for _, make in pairs:
        _ask(make)


def _load(table: Table, source: sqlite3.Connection) -> int:
    in_order = f'FROM {table.quoted} ORDER BY "{table.key}"'
    rows, count = source.execute(f"SELECT {table.columns(FROM_SQLITE)} {in_order}"), 0
    order = f"COPY {table.quoted} ({table.columns()}) FROM STDIN"
    try:
        with connection.connection.cursor() as cursor, cursor.copy(order) as copy:
            for row in rows:
                count += 1
                copy.write_row(row)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        # PostgreSQL reads behind us, and so has its own count.
        _, _, where = (error.diag.context or "").rpartition(f"COPY {table.name}, line ")
        line = int(where.split()[0].rstrip(",:")) if where else count
        [key] = source.execute(f'SELECT "{table.key}" {in_order} LIMIT 1 OFFSET {line - 1}')
        raise ShunterError(
            f"PostgreSQL refuses the row of {table.name} with {table.key} {key[0]}: "
            f"{error.diag.message_primary or error}. Nothing was copied."
        ) from error
    if table.counts_keys:
        # The highest key is not enough: that of a deleted job would be given out again.
        last = f"""
            SELECT max(n) FROM (SELECT seq AS n FROM sqlite_sequence WHERE name = ?
                                UNION ALL SELECT max("{table.key}") FROM {table.quoted})
        """
        following = (source.execute(last, [table.name]).fetchone()[0] or 0) + 1
        _ask(
            "SELECT setval(pg_get_serial_sequence(%s, %s), %s, false)", *_sequence(table), following
        )
    return count


def to_sqlite(file: Path) -> None:
    """As of one moment, in place of the file's own rows. Writers are not held up."""
    with embedded.opened(file) as target, transaction.atomic():
        _ask("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144; BEGIN")
        for table in every_table():
            target.execute(f"DELETE FROM {table.quoted}")
            slots = ", ".join("?" * len(table.kinds))
            with connection.connection.cursor(name="rows") as rows:
                rows.execute(f"SELECT {table.columns(FROM_POSTGRES)} FROM {table.quoted}")
                insert = f"INSERT INTO {table.quoted} ({table.columns()}) VALUES ({slots})"
                while some := rows.fetchmany(500):  # A row of output may hold most of a megabyte.
                    target.executemany(insert, some)
            if table.counts_keys:
                [(name,)] = _ask("SELECT pg_get_serial_sequence(%s, %s)", *_sequence(table))
                [(last,)] = _ask(f"SELECT last_value - 1 + is_called::int FROM {name}")
                target.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table.name])
                target.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table.name, last])
        target.execute("COMMIT")


def _sequence(table: Table) -> tuple[str, str]:
    return table.quoted, table.key


def _ask(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return list(cursor.fetchall()) if cursor.description else []
