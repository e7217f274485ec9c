"""A script's standard streams: a pipe to its supervisor, or files as sbatch opens them.

A script writes to its files directly, so that it can read back what it has just printed. A thread
copies them into the pipe, so that the job's page has the output too.
"""

import os
import stat
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from shunter.common import file_patterns
from shunter.common.node_protocol import Files
from shunter.node.accounts import Account, CannotStart

NO_FILE = ("", "none", "/dev/null", "/dev/stdout", "/dev/stderr")
COPY_EVERY_S = 0.2
CHUNK_BYTES = 1 << 20
MAX_BEHIND_BYTES = 256 << 20
SKIPPED = b"\n[Some output came too fast to be copied here. The job's output file has it all.]\n"


class Streams:
    def __init__(self, account: Account) -> None:
        self.account = account
        # A pipe, because `echo > /dev/stderr` would truncate a file.
        self.pipe, self.pipe_end = os.pipe()
        account.hand_over(self.pipe_end)
        self.stdin: int | None = None
        self.stdout = self.stderr = self.pipe_end
        self._copier: FileCopier | None = None

    def open_files(self, files: Files, workdir: str, values: file_patterns.Values) -> None:
        """Send the streams to the files. The caller has set the job's umask."""
        output, error, source = (
            None if name in NO_FILE else Path(workdir, file_patterns.expand(name, values))
            for name in (files["output"], files["error"] or files["output"], files["input"])
        )
        writers, readers = {}, []
        with self.account.acting():
            if source:
                self.stdin = _open_input(source)
            for path in dict.fromkeys(filter(None, (output, error))):
                try:
                    writers[path] = file_patterns.open_output(path, append=files["append"])
                except OSError as failure:
                    problem = f"cannot write {path}: {failure.strerror}"
                    if not (files["is_optional"] and path == output):
                        raise CannotStart(problem) from None
                    os.write(self.pipe_end, os.fsencode(f"shunter: warning: {problem}\n"))
                else:
                    readers += _reader_at_end(path)
        self.stdout, self.stderr = (
            writers.get(path, self.pipe_end) if path else self.pipe_end for path in (output, error)
        )
        if readers:
            self._copier = FileCopier(readers, os.dup(self.pipe_end))
            self._copier.start()

    def note(self, text: str) -> None:
        """Add a line to the error file, if there is one. The job's page says such things itself."""
        if self.stderr != self.pipe_end:
            with suppress(OSError):
                os.write(self.stderr, f"shunter: {text}\n".encode())

    def finish(self) -> None:
        """Let the pipe end, once the job's processes are gone and its files have been copied."""
        os.close(self.pipe_end)
        if self._copier:
            self._copier.is_last.set()


class FileCopier(threading.Thread):
    """Follows files as they grow. It is a thread since a network's filesystem can hang."""

    def __init__(self, readers: Iterable[int], pipe_end: int) -> None:
        super().__init__(daemon=True)
        self.readers, self.pipe_end, self.is_last = readers, pipe_end, threading.Event()

    def run(self) -> None:
        with os.fdopen(self.pipe_end, "wb") as pipe:
            is_last = False
            while not is_last:
                is_last = self.is_last.wait(COPY_EVERY_S)
                for reader in self.readers:
                    with suppress(OSError):
                        pipe.writelines(_new_chunks(reader))
                        pipe.flush()


def _new_chunks(reader: int) -> Iterable[bytes]:
    size, offset = os.fstat(reader).st_size, os.lseek(reader, 0, os.SEEK_CUR)
    if size < offset:  # It was truncated.
        offset = os.lseek(reader, 0, os.SEEK_SET)
    if size - offset > MAX_BEHIND_BYTES:
        yield os.read(reader, CHUNK_BYTES) + SKIPPED
        offset = os.lseek(reader, size - CHUNK_BYTES, os.SEEK_SET)
    while offset < size and (chunk := os.read(reader, CHUNK_BYTES)):
        offset += len(chunk)
        yield chunk


def _open_input(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A named pipe would wait.
    except OSError as error:
        raise CannotStart(f"cannot read {path}: {error.strerror}") from None
    os.set_blocking(descriptor, True)
    return descriptor


def _reader_at_end(path: Path) -> list[int]:
    """Open a file to follow it, unless it is a device or may only be written."""
    with suppress(OSError):
        if stat.S_ISREG(path.stat().st_mode):
            reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(reader, 0, os.SEEK_END)
            return [reader]
    return []
