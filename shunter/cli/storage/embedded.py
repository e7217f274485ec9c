"""The SQLite files of a data folder."""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shunter.errors import ShunterError

ROWS = "shunter.sqlite3"
MOVED_ROWS = "shunter.sqlite3.moved"
SAMPLES = "samples.sqlite3"


@contextmanager
def opened(file: Path) -> Iterator[sqlite3.Connection]:
    """Unlike `connect` alone, this never makes an empty file in place of a missing one."""
    address = f"{file.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=30, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        raise ShunterError(f"Cannot use {file}: {error}.") from error


def snapshot(file: Path, copy: Path) -> None:
    """As of one moment. Writers are not held up."""
    with opened(file) as db:
        try:
            db.execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.Error as error:
            raise ShunterError(f"Cannot copy {file} to {copy.parent}: {error}.") from error


def applied_migrations(file: Path) -> set[tuple[str, str]]:
    if not file.exists():
        return set()
    with opened(file) as db:
        if not db.execute(
            "SELECT 1 FROM sqlite_master WHERE name = 'django_migrations'"
        ).fetchall():
            return set()
        return set(db.execute("SELECT app, name FROM django_migrations"))


def migrate(folder: Path) -> None:
    """In a process of its own, because a data migration writes to the default database."""
    environment = os.environ | {"SHUNTER_HOME": str(folder), "DATABASE_URL": ""}
    command = [sys.executable, "-P", "-m", "shunter", "manage", "migrate", "--skip-checks"]
    run = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if run.returncode:
        cause = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
        raise ShunterError(f"Cannot migrate {folder / ROWS}: {cause}")
