"""Storing the folders that jobs run in, as ZIP archives."""

import hashlib
import io
import os
import re
import stat
import zipfile
from collections.abc import Sequence
from pathlib import PurePosixPath

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from core.errors import ItemErrors
from scheduler.models import Job, Upload
from shunter.common.uploads import MAX_FILES, MAX_UNPACKED_BYTES

KEEP_DAYS = 7


def max_bytes() -> int:
    """Return the most that fits in a request's body, in which base64 takes a third more."""
    return int(settings.SHUNTER_MAX_BODY_MB << 20) * 3 // 4 - 1024


def store(archive: bytes, *, by: User, name: str, key: str = "") -> Upload:
    """Store a folder under a new name. The same archive with the same key gets the same name."""
    _check(archive)
    stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".-")[:50] or "folder"
    seed = f"{by.pk} {key} ".encode() + archive if key else os.urandom(16)
    full_name = f"{stem}-{hashlib.sha256(seed).hexdigest()[:12]}"
    fields = {"archive": archive, "size": len(archive), "created_at": timezone.now()}
    return Upload.objects.update_or_create(owner=by, name=full_name, defaults=fields)[0]


def check_named_by(jobs: Sequence[Job], owner: User) -> None:
    if missing := {job.upload for job in jobs if job.upload}:
        own = Upload.objects.filter(owner=owner, name__in=missing)
        missing -= set(own.values_list("name", flat=True))
    if wrong := {n: job.upload for n, job in enumerate(jobs) if job.upload in missing}:
        hint = f"You have no upload called {{!r}}. One is kept for {KEEP_DAYS} days."
        raise ItemErrors({n: {"upload": hint.format(name)} for n, name in wrong.items()})


def _check(archive: bytes) -> None:
    """Refuse now what a node would refuse, or unpack as something else, only when a job starts."""
    try:
        members = zipfile.ZipFile(io.BytesIO(archive)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise ValidationError({"archive": "This is not a ZIP archive."}) from None
    if len(members) > MAX_FILES or sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
        limits = f"{MAX_FILES:,} files, and {MAX_UNPACKED_BYTES >> 20:,} MB when unpacked"
        raise ValidationError({"archive": f"It may hold at most {limits}."})
    for each in members:
        path = PurePosixPath(each.filename)
        if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(each.external_attr >> 16):
            problem = f"{each.filename[:200]!r} is a link, or lies outside the folder."
            raise ValidationError({"archive": problem})
