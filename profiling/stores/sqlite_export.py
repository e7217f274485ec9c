"""Reads the whole embedded store, for a move to InfluxDB."""

import json
import sqlite3
from collections.abc import Iterator

from core.batches import batches
from profiling.series.schema import Batch, Series, field_type
from profiling.stores.base import Unavailable
from profiling.stores.sqlite import COLUMNS, FIELDS, FORMAT, TAGS

SAMPLES_PER_BATCH = 10_000


def every_sample(db: sqlite3.Connection) -> Iterator[Batch]:
    [found] = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise Unavailable("The samples were written by a later release of Shunter.")
    if not found:
        return
    rows = db.cursor()
    rows.row_factory = sqlite3.Row
    rows.execute(f"SELECT {TAGS}, time, other, {FIELDS} FROM series JOIN samples ON series = id")
    for chunk in batches(rows, SAMPLES_PER_BATCH):
        batch: Batch = {}
        for row in chunk:
            series = Series._make(row[tag] for tag in Series._fields)
            fields = {name: row[name] for name in COLUMNS} | json.loads(row["other"] or "{}")
            batch.setdefault(series, {})[row["time"]] = {
                name: field_type(name)(value) for name, value in fields.items() if value is not None
            }
        yield batch
