"""The data folder, and files in it that only their owner may read."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunter.common.errors import ShunterError


def location(name: str = "shunter") -> Path:
    if chosen := os.environ.get("SHUNTER_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / name


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise ShunterError(f"Cannot use {path} as a data folder: {error.strerror}.") from error
    return path


def write(path: Path, text: str) -> None:
    """Replace a file durably, so that a reader sees all of it or none."""
    with _temporary_file(path, text) as temporary:
        temporary.replace(path)


def write_once(path: Path, text: str) -> bool:
    """Create a file as `write` does. Return False, and change nothing, if it already exists."""
    try:
        with _temporary_file(path, text) as temporary:
            path.hardlink_to(temporary)
    except FileExistsError:
        return False
    return True


@contextmanager
def _temporary_file(path: Path, text: str) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def locked(folder: Path, user: str, timeout_s: float = 2) -> Iterator[None]:
    """Lock a folder against other processes. Wait briefly, in case its holder is just exiting."""
    deadline = time.monotonic() + timeout_s
    with (folder / "lock").open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise ShunterError(f"Another {user} is already using {folder}.") from None
                time.sleep(0.05)
        yield
