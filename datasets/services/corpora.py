"""Registers corpora, takes their files as they now are, and deletes them."""

import secrets
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files import File
from django.core.files.storage import FileSystemStorage
from django.db import IntegrityError, transaction
from django.db.models import F

from core.access import may_manage
from core.errors import Conflict
from core.services import runs
from core.words import counted
from datasets import dependants, files
from datasets.description import Description, describe, require_one_kind
from datasets.models import Dataset, DeletedDataset, Survey
from datasets.splits import SplitSpec, by_default, parse_splits, patterns


def require_manager(user: User, dataset: Dataset) -> None:
    if not may_manage(user, dataset):
        raise PermissionDenied(f"Only its owner and admins may do that with {dataset}.")


def register(
    *,
    by: User,
    name: str,
    path: str = "",
    file: "File[Any] | None" = None,
    splits: object = None,
    token_type: str = "",
    header: int | None = None,
    vocab_size: int | None = None,
) -> Dataset:
    if bool(path) == (file is not None):
        raise ValidationError({"path": "Give either a path or a file to upload."})
    spec = parse_splits(splits)
    where, found = files.find_allowed(path) if file is None else _alone(_store_upload(file))
    try:
        spec = spec or by_default(list(found))
        described = _describe(where, found, spec, token_type, header, vocab_size)
        with transaction.atomic():
            dataset = Dataset.objects.create(
                name=name,
                owner=by,
                path=str(where),
                is_upload=file is not None,
                vocab_size=vocab_size,
                **described._asdict(),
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


def accept(dataset: Dataset, *, by: User) -> None:
    """Accept the files in their current form. They are surveyed again, and become unchecked."""
    require_manager(by, dataset)
    path = dataset.path
    _next_version(
        dataset, *(_alone(Path(path)) if dataset.is_upload else files.find_allowed(path)), by
    )


def replace(dataset: Dataset, *, by: User, file: "File[Any]") -> None:
    """Put a new upload in the old one's place. The name, the splits and the past runs stay."""
    require_manager(by, dataset)
    if not dataset.is_upload:
        raise Conflict(f"{dataset} is not an upload. Change {dataset.path}, and then accept it.")
    path = _store_upload(file)
    try:
        with transaction.atomic():
            _next_version(dataset, *_alone(path), by)
            transaction.on_commit(partial(Path(dataset.path).unlink, missing_ok=True), robust=True)
    except BaseException:
        path.unlink()
        raise


def _next_version(dataset: Dataset, path: Path, found: Mapping[Path, Path], by: User) -> None:
    form = dataset.token_type, dataset.header, dataset.vocab_size
    described = _describe(path, found, dataset.asked_splits, *form)
    hashes = {(shard.path, shard.stamp): shard.sha256 for shard in dataset.files.all}
    shards = [s._replace(sha256=hashes.get((s.path, s.stamp), "")) for s in described.shards]
    with transaction.atomic():
        _store_version(dataset, path, described._replace(shards=shards))
        runs.start(Survey(dataset=dataset, version=dataset.version + 1, by=by))


def _store_version(dataset: Dataset, path: Path, described: Description) -> None:
    if not Dataset.objects.filter(pk=dataset.pk, version=dataset.version).update(
        version=F("version") + 1,
        path=str(path),
        **described._asdict(),
        **dict.fromkeys(["doubted_stamp", "contents", "passed"]),
    ):
        raise Conflict(f"{dataset} has just changed. Try again.")


def _describe(where: Path, found: Mapping[Path, Path], spec: SplitSpec, *form: Any) -> Description:
    if where.is_dir() and not patterns(spec):
        require_one_kind(where, list(found))
    return describe(found, spec, *form)


def _alone(file: Path) -> tuple[Path, dict[Path, Path]]:
    return file, {file: file}


@transaction.atomic
def delete(dataset: Dataset, *, by: User) -> None:
    """Delete the dataset, and its file if that was uploaded."""
    require_manager(by, dataset)
    DeletedDataset.objects.update_or_create(name=dataset.name, defaults={"owner": dataset.owner})
    dataset.delete()
    if dataset.is_upload:
        transaction.on_commit(partial(Path(dataset.path).unlink, missing_ok=True))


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
