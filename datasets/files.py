"""Decides which files may be corpora, and notices when one has changed."""

import os
import stat
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from django.conf import settings
from django.core.exceptions import ValidationError

TIMEOUT_S = 1


class FileStamp(NamedTuple):
    """Identifies a file's contents without reading them. Unlike mtime, ctime cannot be set back."""

    size: int
    inode: int
    changed_ns: int

    @classmethod
    def of(cls, found: os.stat_result) -> Self:
        return cls(found.st_size, found.st_ino, found.st_ctime_ns)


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
        home in r.parents and r in path.parents for r in roots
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


def require_readable(path: Path) -> FileStamp:
    """Return the stamp of a readable, regular file that is not empty. Raises ValidationError."""
    try:
        if not stat.S_ISREG((found := path.stat()).st_mode):
            raise _invalid(f"{path} is not a regular file.")
        path.open("rb").close()
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}.") from None
    if not found.st_size:
        raise _invalid("The file is empty.")
    return FileStamp.of(found)


_pending_stats: dict[str, tuple[Future[FileStamp | str], float]] = {}
"""The `stat` call in progress for each path, and the deadline for its result."""


def stamp(path: str) -> FileStamp | str:
    """Return the file's stamp, or the reason that it has none.

    The `stat` runs in a thread, so a file server that hangs costs one timeout and stalls no cycle.
    """
    new_future: Future[FileStamp | str] = Future()
    future, deadline = _pending_stats.setdefault(path, (new_future, time.monotonic() + TIMEOUT_S))
    if future is new_future:
        threading.Thread(target=_stat_into, args=[path, future], daemon=True).start()
    with suppress(TimeoutError):
        return future.result(max(deadline - time.monotonic(), 0))
    return "its file system does not answer"


def read_windows(path: str, known: FileStamp, offsets: list[int], length: int) -> list[bytes]:
    """Read `length` bytes at each offset. Raises FileChanged if the stamp is not `known`.

    The file is not mapped, since its truncation would then kill the web server's process.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            found = [os.pread(descriptor, length, offset) for offset in offsets]
            if FileStamp.of(os.fstat(descriptor)) == known:
                return found
        finally:
            os.close(descriptor)
    except OSError as error:
        raise FileChanged(f"The file cannot be read: {error.strerror}.") from None
    raise FileChanged("The file has changed since it was registered.")


def _stat_into(path: str, future: Future[FileStamp | str]) -> None:
    found: FileStamp | str
    try:
        found = FileStamp.of(Path(path).stat())
    except OSError as error:
        found = f"its file cannot be read ({error.strerror})"
    del _pending_stats[path]
    future.set_result(found)


def _invalid(message: str) -> ValidationError:
    return ValidationError({"path": message})
