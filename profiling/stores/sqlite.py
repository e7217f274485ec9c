"""The embedded store: a SQLite file of its own, so that samples never hold up a cycle."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from profiling.series.schema import TASK, TASK_FIELDS, Batch, Fields, JobKey, Series
from profiling.series.tracks import Track, merge_by_task
from profiling.stores.base import DAY_S, Unavailable

FORMAT = 1
COLUMNS = list(TASK_FIELDS)
TAGS = ", ".join(Series._fields)
FIELDS = ", ".join(f'"{name}"' for name in COLUMNS)
SERIES_PER_EXPIRY = 100

# `other` has, in JSON, any field without a column. A change here needs a new FORMAT.
CREATE = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS series (id INTEGER PRIMARY KEY, {TAGS}, oldest, UNIQUE ({TAGS}));
    CREATE INDEX IF NOT EXISTS series_by_age ON series (oldest);
    CREATE TABLE IF NOT EXISTS samples (
        series, time, {FIELDS}, other, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
ADD_SERIES = f"""
    INSERT INTO series ({TAGS}, oldest) VALUES ({"?, " * len(Series._fields)} ?)
    ON CONFLICT ({TAGS}) DO UPDATE SET oldest = excluded.oldest WHERE excluded.oldest < oldest
"""
FIND_SERIES = f"SELECT id FROM series WHERE ({TAGS}) = ({', '.join('?' * len(Series._fields))})"


class SqliteStore:
    def __init__(self, path: Path, keep_days: int = 0) -> None:
        self.path = path
        self.keep_days = keep_days
        self._threads = threading.local()

    def write(self, batch: Batch) -> dict[JobKey, str]:
        with self._connection() as db:
            db.execute("BEGIN IMMEDIATE")
            for series, points in batch.items():
                db.execute(ADD_SERIES, (*series, min(points)))
                [pk] = db.execute(FIND_SERIES, series).fetchone()
                _add(db, pk, points)
        return {}

    def read(self, job: JobKey, start: int, end: int, measurement: str = TASK) -> list[Track]:
        of_job = f"SELECT id, {TAGS} FROM series WHERE (measurement, cluster, job) = (?, ?, ?)"
        of_series = f"""
            SELECT time, {FIELDS}, other FROM samples
            WHERE series = ? AND time >= ? AND time < ? ORDER BY time
        """
        with self._connection() as db:
            found = db.execute(f"{of_job} AND oldest < ?", (measurement, *job, end)).fetchall()
            return merge_by_task(
                _track(Series(*tags), rows)
                for pk, *tags in found
                if (rows := db.execute(of_series, (pk, start, end)).fetchall())
            )

    def expire(self) -> None:
        cutoff = int(time.time()) - self.keep_days * DAY_S if self.keep_days else 0
        old = f"SELECT id FROM series WHERE oldest < ? LIMIT {SERIES_PER_EXPIRY}"
        while True:
            with self._connection() as db:
                db.execute("BEGIN IMMEDIATE")
                if not (found := db.execute(old, [cutoff]).fetchall()):
                    return
                db.executemany(f"DELETE FROM samples WHERE series = ? AND time < {cutoff}", found)
                oldest = "SELECT min(time) FROM samples WHERE series = id"
                db.executemany(f"UPDATE series SET oldest = ({oldest}) WHERE id = ?", found)
                db.execute("DELETE FROM series WHERE oldest IS NULL")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Yield this thread's connection. Leaving the block commits, or rolls back on an error."""
        try:
            if not hasattr(self._threads, "db"):
                self._threads.db = self._open()
            with self._threads.db as db:
                yield db
        except sqlite3.DatabaseError as error:
            raise Unavailable(f"The sample store {self.path.name} failed: {error}.") from error

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        [found] = db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise Unavailable(f"{self.path.name} was written by a later release of Shunter.")
        if not found:
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(CREATE)
        return db


def _add(db: sqlite3.Connection, series_id: int, points: dict[int, Fields]) -> None:
    """Upsert a series' samples. Binding only the fields that are present halves the cost."""
    for names, alike in groupby(points.items(), key=lambda point: tuple(point[1])):
        if TASK_FIELDS.keys() >= set(names):
            db.executemany(_upsert(names), [(series_id, t, *f.values()) for t, f in alike])
            continue
        for at, fields in alike:
            other = {name: value for name, value in fields.items() if name not in TASK_FIELDS}
            known = {name: value for name, value in fields.items() if name in TASK_FIELDS}
            row = (series_id, at, *known.values(), json.dumps(other))
            db.execute(_upsert((*known, "other")), row)


@lru_cache
def _upsert(columns: tuple[str, ...]) -> str:
    merged = {"other": "json_patch(coalesce(other, '{}'), excluded.other)"}
    changes = (f"{name} = {merged.get(name, f'excluded.{name}')}" for name in columns)
    return f"""
        INSERT INTO samples (series, time, {", ".join(columns)}) VALUES (?, ?{", ?" * len(columns)})
        ON CONFLICT (series, time) DO UPDATE SET {", ".join(changes)}
    """


def _track(series: Series, rows: Sequence[Sequence[Any]]) -> Track:
    """Build a track from rows of a time, the COLUMNS, and `other`, whose JSON is expanded."""
    other_column = itemgetter(["time", *COLUMNS, "other"].index("other"))
    if not any(map(other_column, rows)):
        return Track.from_rows(series, [*COLUMNS, "other"], rows)
    others = [json.loads(other_column(row) or "{}") for row in rows]
    names = sorted(set().union(*others))
    wide = [
        (*known, *map(other.get, names)) for (*known, _), other in zip(rows, others, strict=True)
    ]
    return Track.from_rows(series, [*COLUMNS, *names], wide)
