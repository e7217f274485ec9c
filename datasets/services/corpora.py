"""Registers corpora, and keeps their records up to date with their files."""

import secrets
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files import File
from django.core.files.storage import FileSystemStorage
from django.db import IntegrityError, transaction
from django.db.models import F, Q
from django.utils import timezone

from core.access import is_admin
from core.errors import Conflict
from core.models import RunState
from core.services import runs
from core.words import counted
from datasets import child, dependants, files
from datasets.models import Dataset, DeletedDataset, Survey
from datasets.splits import DEFAULT_SHARES, layout, parse_splits

RETRY_AFTER = timedelta(minutes=1)


def may_manage(user: User, dataset: Dataset) -> bool:
    return dataset.owner_id == user.pk or is_admin(user)


def require_manager(user: User, dataset: Dataset) -> None:
    if not may_manage(user, dataset):
        raise PermissionDenied(f"Only its owner and admins may do that with {dataset}.")


def register(
    *,
    by: User,
    name: str,
    path: str = "",
    file: "File[Any] | None" = None,
    splits: object = DEFAULT_SHARES,
) -> Dataset:
    if bool(path) == (file is not None):
        raise ValidationError({"path": "Give either a path or a file to upload."})
    spec = parse_splits(splits)
    where = files.resolve_allowed(path) if file is None else _store_upload(file)
    try:
        stamp = files.require_readable(where)
        with transaction.atomic():
            dataset = Dataset.objects.create(
                name=name,
                owner=by,
                path=str(where),
                is_upload=file is not None,
                asked_splits=spec,
                stamp=stamp,
                layout=layout(spec, stamp.size),
            )
            _require_unclaimed(name, by)
            runs.start(Survey(dataset=dataset, version=dataset.version, by=by))
    except BaseException as error:
        if file is not None:
            where.unlink()
        if isinstance(error, IntegrityError):
            raise ValidationError({"name": f"There is already a dataset called {name}."}) from None
        raise
    return dataset


@transaction.atomic
def accept(dataset: Dataset, *, by: User) -> None:
    """Accept the file in its current form. It is surveyed again, and becomes unchecked."""
    require_manager(by, dataset)
    path = Path(dataset.path) if dataset.is_upload else files.resolve_allowed(dataset.path)
    _next_version(dataset, path, by)


def replace(dataset: Dataset, *, by: User, file: "File[Any]") -> None:
    """Put a new upload in the old one's place. The name, the splits and the past runs stay."""
    require_manager(by, dataset)
    if not dataset.is_upload:
        raise Conflict(f"{dataset} is not an upload. Change {dataset.path}, and then accept it.")
    path = _store_upload(file)
    try:
        with transaction.atomic():
            _next_version(dataset, path, by)
            transaction.on_commit(partial(Path(dataset.path).unlink, missing_ok=True), robust=True)
    except BaseException:
        path.unlink()
        raise


def _next_version(dataset: Dataset, path: Path, by: User) -> None:
    stamp = files.require_readable(path)
    if not Dataset.objects.filter(pk=dataset.pk, version=dataset.version).update(
        version=F("version") + 1,
        path=str(path),
        stamp=stamp,
        layout=layout(dataset.asked_splits, stamp.size),
        **dict.fromkeys(["doubted_stamp", "contents", "passed"]),
    ):
        raise Conflict(f"{dataset} has just changed. Try again.")
    runs.start(Survey(dataset=dataset, version=dataset.version + 1, by=by))


@transaction.atomic
def delete(dataset: Dataset, *, by: User) -> None:
    """Delete the dataset, and its file if that was uploaded."""
    require_manager(by, dataset)
    DeletedDataset.objects.update_or_create(name=dataset.name, defaults={"owner": dataset.owner})
    dataset.delete()
    if dataset.is_upload:
        transaction.on_commit(partial(Path(dataset.path).unlink, missing_ok=True))


def survey_changed_files() -> None:
    """Start a survey of each file with a new stamp, to see whether its SHA-256 has changed.

    A `touch`, a `chmod` or a restored backup changes only the stamp.
    """
    retry_cutoff = timezone.now() - RETRY_AFTER
    busy = Q(state__in=Survey.UNFINISHED) | (~Q(state=RunState.DONE) & Q(heard_at__gt=retry_cutoff))
    for dataset in Dataset.objects.exclude(pk__in=Survey.objects.filter(busy).values("dataset")):
        if _needs_survey(dataset, files.stamp(dataset.path)):
            runs.start(Survey(dataset=dataset, version=dataset.version))


def survey(run: Survey, progress: runs.Progress) -> dict[str, Any]:
    dataset, stamp = run.dataset, files.stamp(run.dataset.path)
    if run.version != dataset.version or not _needs_survey(dataset, stamp):
        raise runs.RunFailed("The file changed before it could be read.")
    arguments = {"path": dataset.path, "size": dataset.size, "splits": dataset.layout}
    found = child.probe("survey", progress, **arguments)
    if files.stamp(dataset.path) != stamp:
        raise runs.RunFailed("The file changed while it was being read.")

    same_version = Dataset.objects.filter(pk=dataset.pk, version=run.version)
    if dataset.contents is None or dataset.contents["sha256"] == found["sha256"]:
        same_version.update(contents=found, stamp=stamp)
    else:
        same_version.update(doubted_stamp=stamp)
    return {"result": {"sha256": found["sha256"]}}


def _needs_survey(dataset: Dataset, now: files.FileStamp | str) -> bool:
    if dataset.contents is None:
        return now == dataset.known_stamp
    if isinstance(now, str) or list(now) in (dataset.stamp, dataset.doubted_stamp):
        return False
    return now.size == dataset.size and files.has_no_symlinks(Path(dataset.path))


def _require_unclaimed(name: str, by: User) -> None:
    """Refuse a deleted dataset's name if other users' jobs would then run on a stranger's file."""
    others = sum(n for owner, n in dependants.jobs_by_owner(name).items() if owner != by.pk)
    if others and not DeletedDataset.objects.filter(name=name, owner=by).exists():
        message = (
            f"A deleted dataset had this name, and other users have "
            f"{counted(others, 'unfinished job')} that would run on your file. Choose another name."
        )
        raise ValidationError({"name": message})


def _store_upload(file: "File[Any]") -> Path:
    # Readable by all, for jobs under other accounts. A folder that already exists keeps its mode.
    storage = FileSystemStorage(
        files.upload_folder(), file_permissions_mode=0o444, directory_permissions_mode=0o711
    )
    try:
        return Path(storage.path(storage.save(secrets.token_hex(16), file))).resolve()
    except OSError as error:
        raise ValidationError({"file": f"Cannot store it: {error.strerror}."}) from error
