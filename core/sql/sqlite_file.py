"""Working on a SQLite file that Django is not connected to, such as the one in a backup."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from shunter.common.errors import ShunterError


@contextmanager
def connect(file: Path) -> Iterator[sqlite3.Connection]:
    """Open an existing file. `sqlite3.connect` would create an empty one if it were missing."""
    address = f"{file.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=30, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        raise ShunterError(f"Cannot use {file}: {error}.") from error


@contextmanager
def connect_exclusively(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a file that is about to be renamed. It fails if anyone else has the file open."""
    with connect(file) as db:
        db.execute("PRAGMA journal_mode = DELETE")  # The write-ahead log would not be renamed.
        db.execute("BEGIN EXCLUSIVE")
        yield db


def snapshot(file: Path, copy: Path) -> None:
    """Copy the database as of one moment, without blocking its writers."""
    with connect(file) as db:
        try:
            db.execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.Error as error:
            raise ShunterError(f"Cannot copy {file} to {copy.parent}: {error}.") from error


def select(file: Path, table: str, *columns: str, **equal_to: Any) -> list[dict[str, Any]]:
    """Return what `filter(**equal_to).values(*columns)` would, with the values as stored."""
    where = " AND ".join(f'"{name}" = ?' for name in equal_to) or "1"
    statement = f'SELECT {", ".join(columns)} FROM "{table}" WHERE {where}'
    with connect(file) as db:
        rows = db.execute(statement, list(equal_to.values()))
        return [dict(zip(columns, row, strict=True)) for row in rows]


def update(file: Path, table: str, pk: int, **values: Any) -> None:
    changes = ", ".join(f'"{name}" = ?' for name in values)
    with connect(file) as db:
        db.execute(f'UPDATE "{table}" SET {changes} WHERE id = ?', [*values.values(), pk])


def applied_migrations(file: Path) -> set[tuple[str, str]]:
    """Return each applied migration's app and name. A missing or empty file has none."""
    if not (file.exists() and select(file, "sqlite_master", "name", name="django_migrations")):
        return set()
    return {(row["app"], row["name"]) for row in select(file, "django_migrations", "app", "name")}
