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
    rows = db.execute(f"SELECT series, time, other, {FIELDS} FROM samples")
    # Read while `rows` is open, so that both see the same state of the file.
    series = {pk: Series(*tags) for pk, *tags in db.execute(f"SELECT id, {TAGS} FROM series")}
    for chunk in batches(rows, SAMPLES_PER_BATCH):
        batch: Batch = {}
        for series_id, at, other, *values in chunk:
            fields = dict(zip(COLUMNS, values, strict=True)) | json.loads(other or "{}")
            batch.setdefault(series[series_id], {})[at] = {
                name: field_type(name)(value) for name, value in fields.items() if value is not None
            }
        yield batch
