"""Which files may be corpora, and noticing when one has changed."""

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


class Stamp(NamedTuple):
    """If this is the same, so are the bytes. Unlike mtime, ctime cannot be set back."""

    size: int
    inode: int
    changed_ns: int

    @classmethod
    def of(cls, found: os.stat_result) -> Self:
        return cls(found.st_size, found.st_ino, found.st_ctime_ns)


class Changed(Exception):
    pass


def allowed(given: str) -> Path:
    """The real path of a regular file inside the roots."""
    roots = [Path(root).resolve() for root in settings.SHUNTER_DATASET_ROOTS]
    if not roots:
        raise _refusal("No folder is open for corpora. Upload it, or set SHUNTER_DATASET_ROOTS.")
    if not given.startswith("/") or "\0" in given:
        raise _refusal("Give a path that starts with /.")
    path = Path(os.path.realpath(given))
    # Before any other look, so that nobody learns what exists elsewhere.
    if not (is_real(path) and any(map(path.is_relative_to, roots))):
        raise _refusal(f"It must lie, links followed, inside {' or '.join(map(str, roots))}.")
    home = settings.SHUNTER_HOME.resolve()
    if path.is_relative_to(home) and not any(
        home in r.parents and r in path.parents for r in roots
    ):
        raise _refusal("Shunter's own data folder is never open.")
    if not str(path).isprintable():
        raise _refusal(f"Its real path is not plain UTF-8 text: {str(path)!a}.")
    return path


def is_real(path: Path) -> bool:
    """Whether no link is left in it. `realpath` leaves some behind a link that loops."""
    return not any(map(os.path.islink, [path, *path.parents]))


def usable(path: Path) -> Stamp:
    try:
        if not stat.S_ISREG((found := path.stat()).st_mode):
            raise _refusal(f"{path} is not a regular file.")
        path.open("rb").close()
    except OSError as error:
        raise _refusal(f"Cannot read {path}: {error.strerror}.") from None
    if not found.st_size:
        raise _refusal("The file is empty.")
    return Stamp.of(found)


_asking: dict[str, tuple[Future[Stamp | str], float]] = {}
"""The answer to come for each path, and until when to wait for it."""


def stamp(path: str) -> Stamp | str:
    """Or why there is none. A file server that hangs costs one thread and one wait, not a cycle."""
    ours: Future[Stamp | str] = Future()
    answer, deadline = _asking.setdefault(path, (ours, time.monotonic() + TIMEOUT_S))
    if answer is ours:
        threading.Thread(target=_ask, args=[path, answer], daemon=True).start()
    with suppress(TimeoutError):
        return answer.result(max(deadline - time.monotonic(), 0))
    return "its file system does not answer"


def windows(path: str, known: Stamp, offsets: list[int], length: int) -> list[bytes]:
    """By plain reads: a mapped file that is truncated would kill the web server's process."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            found = [os.pread(descriptor, length, offset) for offset in offsets]
            if Stamp.of(os.fstat(descriptor)) == known:
                return found
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Changed(f"The file cannot be read: {error.strerror}.") from None
    raise Changed("The file has changed since it was registered.")


def _ask(path: str, answer: Future[Stamp | str]) -> None:
    found: Stamp | str
    try:
        found = Stamp.of(Path(path).stat())
    except OSError as error:
        found = f"its file cannot be read ({error.strerror})"
    del _asking[path]
    answer.set_result(found)


def _refusal(message: str) -> ValidationError:
    return ValidationError({"path": message})
