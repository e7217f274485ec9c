"""Importing a file of line protocol. Doing so twice changes nothing."""

import os
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.files import File
from django.core.files.storage import FileSystemStorage

from core.access import require_admin
from core.batches import batches
from core.services import runs
from profiling import stores
from profiling.models import ProfileImport
from profiling.series import exports, lines
from profiling.series.completeness import MixSign
from profiling.services import intake, shared_ids, summaries, writers

LINES_PER_BATCH = 20_000
FAULTS_SHOWN = 20
READING_SHARE = 0.8
"""The share of the progress bar that reading takes. Summarising takes the rest."""
ABANDONED_AFTER_S = 3600


@dataclass(frozen=True)
class FileWriter(writers.ClusterWriter):
    resends_after_outage: ClassVar[bool] = True


def start(file: "File[Any]", cluster: str, *, by: User) -> ProfileImport:
    require_admin(by, "import profiles")
    try:
        writers.check_cluster(cluster)
    except ValidationError as error:
        raise ValidationError({"cluster": error.messages}) from None
    stored_as = FileSystemStorage(_folder()).save(secrets.token_hex(16), file)
    name = (file.name or "")[-255:]
    return runs.start(ProfileImport(by=by, name=name, cluster=cluster, stored_as=stored_as))


def perform(run: ProfileImport, progress: runs.Progress) -> dict[str, Any]:
    path = _folder() / run.stored_as
    try:
        with path.open("rb") as file:
            return {"result": load(file, run.cluster, progress)}
    except FileNotFoundError:
        raise runs.RunFailed(
            f"The upload is not in {path.parent} on the worker's machine."
        ) from None
    finally:
        path.unlink(missing_ok=True)


def load(file: BinaryIO, cluster: str, progress: runs.Progress) -> dict[str, Any]:
    """Import an open file, summarise its runs, and return the import's result."""
    size, total = os.fstat(file.fileno()).st_size, intake.WriteResult()
    origins, mixed = shared_ids.Origins(), []
    try:
        for database, chunk in _line_batches(file):
            parsed = lines.parse(
                chunk, cluster=cluster, precision=None, now=None, kept_from=intake.kept_from()
            )
            result = intake.store(parsed, FileWriter())
            origins.add(parsed.batch, database)
            total.kept += result.kept
            total.dropped += result.dropped
            total.faults = (total.faults + result.faults)[:FAULTS_SHOWN]
            total.run_ids |= result.run_ids
            progress(READING_SHARE * file.tell() / max(size, 1))
        for n, run_ids in enumerate(batches(sorted(total.run_ids), summaries.MAX_RUNS_PER_BATCH)):
            while summaries.refresh(run_ids):
                done = n * summaries.MAX_RUNS_PER_BATCH / len(total.run_ids)
                progress(READING_SHARE + (1 - READING_SHARE) * done)
            mixed += shared_ids.mark(run_ids, origins)
    except (exports.Unreadable, stores.Unavailable) as error:
        kept = f" The {total.kept:,} lines before that are kept." if total.kept else ""
        raise runs.RunFailed(f"{error}{kept}") from error
    if not total.kept:
        why = f"The first fault is on {total.faults[0]}" if total.faults else "It has no samples"
        raise runs.RunFailed(f"Nothing could be imported. {why}.")
    faults = [fault._asdict() for fault in total.faults]
    return {
        "lines": total.kept,
        "dropped": total.dropped,
        "jobs": len(total.run_ids),
        "faults": faults,
        "mixed": len(mixed),
        "warnings": [
            f"{run.cluster} job {run.job} may be several jobs: {MixSign(run.mix_sign).clause}."
            for run in mixed[:FAULTS_SHOWN]
        ],
    }


def remove_abandoned_uploads() -> None:
    """Delete the files of imports that were cancelled before they began, or whose worker died."""
    unfinished = ProfileImport.objects.filter(state__in=ProfileImport.UNFINISHED)
    wanted = set(unfinished.values_list("stored_as", flat=True))
    for path in _folder().glob("*"):
        if path.name not in wanted and time.time() - path.stat().st_mtime > ABANDONED_AFTER_S:
            path.unlink(missing_ok=True)


def _line_batches(file: BinaryIO) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Yield numbered lines in batches, each with the database that it was exported from.

    A damaged file's good lines come before its error.
    """
    database = ""
    batch: list[tuple[int, str]] = []
    try:
        for numbered in exports.numbered_lines(file):
            named = exports.database_named(numbered[1]) or database
            if len(batch) == LINES_PER_BATCH or named != database:
                yield database, batch
                database, batch = named, []
            batch.append(numbered)
    except exports.Unreadable:
        yield database, batch
        raise
    yield database, batch


def _folder() -> Path:
    return Path(settings.SHUNTER_HOME, "imports")
