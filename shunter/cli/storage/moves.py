"""`shunter move`: from the embedded stores to PostgreSQL and InfluxDB."""

import sys

from django.conf import settings

from core.sql import sqlite_file, transfer
from core.words import counted, listed
from profiling import stores
from profiling.series.schema import JobKey
from profiling.stores.sqlite_export import every_sample
from shunter.cli import terminal
from shunter.cli.storage import embedded, locks, schema
from shunter.errors import ShunterError


def rows() -> None:
    folder = settings.SHUNTER_HOME
    file, moved = folder / embedded.ROWS, folder / embedded.MOVED_ROWS
    if not schema.on_postgres():
        raise ShunterError("Set DATABASE_URL to the PostgreSQL database that is to take the rows.")
    with locks.stopped(), schema.database(), locks.migrating():
        if moved.exists():
            raise ShunterError(f"The rows have been moved already. What is left is {moved}.")
        if not (applied := sqlite_file.applied_migrations(file)):
            raise ShunterError(f"There are no rows in {folder}. Set SHUNTER_HOME to their folder.")
        transfer.require_empty_postgres()
        if schema.is_behind(applied, str(file)):
            embedded.migrate(folder)
        with sqlite_file.connect_exclusively(file) as source:
            schema.migrate_postgres()
            count = transfer.to_postgres(source)
            file.rename(moved)
    terminal.note(f"Moved {counted(count, 'row')}. Start Shunter with this DATABASE_URL.")
    terminal.note(f"The old file is kept as {moved}.")


def samples() -> None:
    if not settings.INFLUXDB_URL:
        raise ShunterError("Set INFLUXDB_URL to the InfluxDB that is to take the samples.")
    if not (file := settings.SHUNTER_HOME / embedded.SAMPLES).exists():
        raise ShunterError(f"There are no samples in {file.parent}.")
    count = 0
    refused: dict[JobKey, str] = {}
    try:
        with sqlite_file.connect(file) as source:
            for batch in every_sample(source):
                refused |= stores.current().write(batch)
                count += sum(map(len, batch.values()))
                if sys.stderr.isatty():
                    print(counted(count, "sample"), end="\r", file=sys.stderr)
    except stores.Unavailable as error:
        raise ShunterError(f"{error} It is safe to run this again.") from error
    if refused:
        jobs = listed([f"{job.cluster} job {job.job}" for job in refused])
        raise ShunterError(
            f"Some samples of {jobs} are only in {file}. {next(iter(refused.values()))}"
        )
    terminal.note(f"Copied {counted(count, 'sample')} to InfluxDB.")
    terminal.note(f"Once Shunter runs with this INFLUXDB_URL, {file} can be deleted.")
