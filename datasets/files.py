"""Decides which files may be corpora."""

import os
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError

from bytewindows.finding import find, is_pattern
from datasets.probes.shards import FileStamp, Shard


class FileChanged(Exception):
    pass


def resolve_allowed(given: str) -> Path:
    """Return the real path, if it lies inside SHUNTER_DATASET_ROOTS. Raises ValidationError."""
    roots = [Path(root).resolve() for root in settings.SHUNTER_DATASET_ROOTS]
    if not roots:
        raise _invalid("No folder is open for corpora. Upload it, or set SHUNTER_DATASET_ROOTS.")
    if not given.startswith("/") or "\0" in given:
        raise _invalid("Give a path that starts with /.")
    path = Path(os.path.realpath(given))
    # Before any other check, so that nobody learns what exists elsewhere.
    if not (has_no_symlinks(path) and any(map(path.is_relative_to, roots))):
        raise _invalid(f"It must lie, links followed, inside {' or '.join(map(str, roots))}.")
    home = settings.SHUNTER_HOME.resolve()
    if path.is_relative_to(home) and not any(
        home in r.parents and path.is_relative_to(r) for r in roots
    ):
        raise _invalid("Shunter's own data folder is never open.")
    if not str(path).isprintable():
        raise _invalid(f"Its real path is not plain UTF-8 text: {str(path)!a}.")
    return path


def upload_folder() -> Path:
    return Path(settings.SHUNTER_DATASET_UPLOADS or _default_upload_folder())


def is_private(path: str) -> bool:
    """Whether it is an upload in the data folder, which other accounts and machines cannot read."""
    return Path(path).parent == _default_upload_folder().resolve()


def _default_upload_folder() -> Path:
    return Path(settings.SHUNTER_HOME, "datasets")


def has_no_symlinks(path: Path) -> bool:
    """Whether no part of the path is a link. `realpath` leaves some after a link that loops."""
    return not any(map(os.path.islink, [path, *path.parents]))


def find_allowed(given: str) -> tuple[Path, dict[Path, Path]]:
    """Return the real path of a file, a folder or a pattern, and that of each of its files."""
    where = resolve_allowed(given)
    if any(map(is_pattern, where.parent.parts)) and not where.parent.exists():
        raise _invalid("Only the last part of a path can be a pattern.")
    try:
        if not (found := find(where)):
            raise _invalid(f"There is no file in, or like, {where}.")
    except OSError as error:
        raise _invalid(f"Cannot read {where}: {error.strerror}.") from None
    if odd := next((file for file in found if not file.name.isprintable()), None):
        raise _invalid(f"A file's name is not plain UTF-8 text: {odd.name!a}.")
    links = {file: resolve_allowed(str(file)) for file in found if file.is_symlink()}
    return where, {file: links.get(file, file) for file in found}


def is_at(path: Path, stamp: FileStamp) -> bool:
    """Whether the file with that stamp is at the path itself, and not behind a link."""
    with suppress(OSError):
        return has_no_symlinks(path) and FileStamp.of(path.stat()) == stamp
    return False


def read_unchanged(shard: Shard, offset: int, length: int) -> bytes:
    """Read some of the shard's bytes. Raises FileChanged if it has another stamp.

    The file is not mapped, since its truncation would then kill the web server's process.
    """
    try:
        with suppress(ValueError, EOFError), shard.opened() as file:
            found = os.pread(file.fileno(), length, offset)
            if FileStamp.of(os.fstat(file.fileno())) == shard.stamp:
                return found
    except OSError as error:
        raise FileChanged(f"The file cannot be read: {error.strerror}.") from None
    raise FileChanged("The file has changed since it was registered.")


def _invalid(message: str) -> ValidationError:
    return ValidationError({"path": message})
