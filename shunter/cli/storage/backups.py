"""`shunter backup` and `shunter restore`. Rows travel as SQLite, whichever database has them."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from django.conf import settings

from core.sql import sqlite_file, transfer
from core.words import counted, size
from shunter.cli import terminal
from shunter.cli.storage import archive, embedded, locks, schema
from shunter.cli.storage.archive import SMALL_FILES, UPLOADS
from shunter.cli.storage.embedded import ROWS, SAMPLES
from shunter.errors import BadInput, ShunterError

PIPE = Path("-")
SCRATCH = ".shunter-scratch-"
DATASETS_TABLE = "datasets_dataset"


def back_up(file: Path) -> None:
    if file == PIPE and sys.stdout.isatty():
        raise BadInput("A backup is not for a terminal. Name a file, or redirect the output.")
    if file != PIPE and os.path.lexists(file):
        raise ShunterError(f"{file} already exists. Name a new file.")
    near = settings.SHUNTER_HOME if file == PIPE else file.parent
    with schema.database(), _scratch(near, f"back up to {file}") as scratch:
        _snapshot_rows(scratch)
        if file == PIPE:
            _write(sys.stdout.buffer, scratch)
            sys.stdout.buffer.flush()
        else:
            with (draft := scratch / "draft").open("wb") as output:
                _write(output, scratch)
                output.flush()
                os.fsync(output.fileno())
            draft.chmod(0o600)
            draft.rename(file)
            terminal.note(f"Wrote {file} ({size(file.stat().st_size / 1024)}).")
    if settings.INFLUXDB_URL:
        terminal.note("It has each profile's summary, but not the samples in InfluxDB.")


def _snapshot_rows(scratch: Path) -> None:
    if schema.on_postgres():
        schema.require_current()
        embedded.migrate(scratch)
        transfer.to_sqlite(scratch / ROWS)
        return
    schema.refuse_if_moved()
    if not sqlite_file.applied_migrations(rows := settings.SHUNTER_HOME / ROWS):
        raise ShunterError(
            f"There are no rows in {rows.parent}. Set SHUNTER_HOME and DATABASE_URL as the "
            "server has them."
        )
    sqlite_file.snapshot(rows, scratch / ROWS)


def _write(output: BinaryIO, scratch: Path) -> None:
    folder = settings.SHUNTER_HOME
    # After the rows, so that every sample that they count is there.
    if (folder / SAMPLES).exists():
        sqlite_file.snapshot(folder / SAMPLES, scratch / SAMPLES)
    with archive.writing(output) as backup:
        for name in (ROWS, SAMPLES):
            backup.add(name, scratch / name)
        for name in SMALL_FILES:
            backup.add(name, folder / name)
        for upload in _uploads(scratch):
            dataset, path = upload["name"], Path(upload["path"])
            if not backup.add(f"{UPLOADS}/{path.name}", path):
                terminal.warn(f"The dataset {dataset} is left out: there is no {path}.")


def restore(file: Path) -> None:
    folder, name = settings.SHUNTER_HOME, "The input" if file == PIPE else str(file)
    if file == PIPE and sys.stdin.isatty():
        raise BadInput("Name a backup's file, or redirect the input.")
    with (
        locks.stopped(),
        schema.database(),
        locks.migrating(),
        _scratch(folder, f"restore {file}") as scratch,
    ):
        _require_empty_target()
        with nullcontext(sys.stdin.buffer) if file == PIPE else file.open("rb") as source:
            label = archive.unpack(source, name, scratch)
        if schema.is_behind(sqlite_file.applied_migrations(scratch / ROWS), name):
            embedded.migrate(scratch)
        _place_uploads(scratch)
        queued = len(sqlite_file.select(scratch / ROWS, "scheduler_job", "id", state="queued"))
        if schema.on_postgres():
            schema.migrate_postgres()
            with sqlite_file.connect(scratch / ROWS) as source:
                transfer.to_postgres(source)
        _place_files(scratch)

    terminal.note(f"Restored the backup of {label['made_at']}.")
    if queued:
        terminal.warn(f"It has {counted(queued, 'queued job')}. Any that ran since will run again.")
    if settings.INFLUXDB_URL and (folder / SAMPLES).exists():
        terminal.note("Run `shunter move samples` to put its samples into InfluxDB.")


def _require_empty_target() -> None:
    if schema.on_postgres():
        transfer.require_empty_postgres()
    else:
        schema.refuse_if_moved()
    # A log that was left behind would be replayed into the restored file.
    names = [name + ending for name in (ROWS, SAMPLES) for ending in ("", "-wal")]
    if taken := [name for name in names if (settings.SHUNTER_HOME / name).exists()]:
        raise ShunterError(
            f"{settings.SHUNTER_HOME} already has {taken[0]}. Move its *.sqlite3* files aside, "
            "or give another SHUNTER_HOME."
        )


def _place_uploads(scratch: Path) -> None:
    folder = Path(settings.SHUNTER_DATASET_UPLOADS or settings.SHUNTER_HOME / UPLOADS).resolve()
    for upload in _uploads(scratch):
        if (unpacked := scratch / UPLOADS / Path(upload["path"]).name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            unpacked.chmod(0o444)
            (new := folder / unpacked.name).unlink(missing_ok=True)
            shutil.move(unpacked, new)
            sqlite_file.update(scratch / ROWS, DATASETS_TABLE, upload["id"], path=str(new))


def _place_files(scratch: Path) -> None:
    # The rows come last, so that a restore that was cut off is never started as a whole one.
    for name in (*SMALL_FILES, SAMPLES, *([] if schema.on_postgres() else [ROWS])):
        if (file := scratch / name).exists():
            file.chmod(0o600)
            with file.open("rb") as content:
                os.fsync(content.fileno())
            file.replace(settings.SHUNTER_HOME / name)


def _uploads(scratch: Path) -> list[dict[str, Any]]:
    return sqlite_file.select(scratch / ROWS, DATASETS_TABLE, "id", "name", "path", is_upload=True)


@contextmanager
def _scratch(inside: Path, purpose: str) -> Iterator[Path]:
    """Make a temporary folder beside the result: /tmp may be small, or on another file system."""
    try:
        for other in inside.glob(f"{SCRATCH}*"):
            terminal.warn(
                f"{other} may hold a copy of the database. "
                "Delete it, unless another backup or restore is running."
            )
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=inside) as folder:
            yield Path(folder).absolute()
    except OSError as error:
        is_ours = not error.filename or SCRATCH in str(error.filename)
        where = "" if is_ours or purpose.endswith(str(error.filename)) else f" ({error.filename})"
        raise ShunterError(f"Cannot {purpose}: {error.strerror or error}{where}.") from error
