"""A small process that forks supervisors, so that none pays for starting Python.

It has none of the worker's environment, memory or open files, and so neither have they.
"""

import os
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from shunter.node.record import Record
from shunter.node.script import inherited_environment
from shunter.node.supervisor import Supervisor


class Launcher:
    """The worker's end."""

    def __init__(self) -> None:
        self._process = self._start()

    def launch(self, record: Record) -> None:
        """Asking twice is harmless: only one supervisor wins the start marker."""
        if self._process.poll() is not None:
            self._process = self._start()
        assert self._process.stdin
        self._process.stdin.write(bytes(record.folder) + b"\n")

    def close(self) -> None:
        self._process.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "shunter.node.launcher"],
            env=inherited_environment() | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            cwd="/",
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )


def serve() -> None:
    for line in sys.stdin.buffer:
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            _detach(Record(Path(os.fsdecode(line.removesuffix(b"\n")))))


def _detach(record: Record) -> NoReturn:
    try:
        os.setsid()
        # After a second fork, not even killing the service's whole process tree reaches the job.
        if os.fork() == 0:
            nothing = os.open(os.devnull, os.O_RDWR)
            faults = record.node_folder / "supervisors.log"
            os.dup2(nothing, 0)
            os.dup2(nothing, 1)
            os.dup2(os.open(faults, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), 2)
            Supervisor(record).run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
