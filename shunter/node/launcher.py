"""A small process that forks supervisors, so that none pays for starting Python.

It has none of the worker's environment, memory or open files, and so neither have they. It leaves
the worker's process tree, so that even killing that whole tree reaches no job, and it exits when
the worker's end of its pipe closes.
"""

import gc
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path
from typing import BinaryIO, NoReturn

from shunter.common.unix_accounts import bash, own_account
from shunter.node import procfs
from shunter.node.processes import boot_id
from shunter.node.record import Record
from shunter.node.script import inherited_environment
from shunter.node.supervisor import Supervisor


class Launcher:
    """Starts the launcher process, and sends it the worker's launch requests."""

    def __init__(self, node_folder: Path) -> None:
        self._log = node_folder / "supervisors.log"
        self._pipe = self._start()

    def launch(self, record: Record, launch_by: float) -> None:
        """Fork a supervisor. Asking twice is harmless: only one wins the start marker."""
        line = b"%f %s\n" % (launch_by, bytes(record.folder))
        try:
            self._pipe.write(line)
        except BrokenPipeError:
            self._pipe = self._start()
            self._pipe.write(line)

    def close(self) -> None:
        self._pipe.close()

    def _start(self) -> BinaryIO:
        read_end, write_end = os.pipe()
        python_path = os.pathsep.join(filter(None, sys.path))
        with os.fdopen(read_end) as requests, self._log.open("ab") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", "shunter.node.launcher"],
                env=inherited_environment() | {"PYTHONPATH": python_path},
                cwd="/",
                stdin=requests,
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=True,
            )
        return os.fdopen(write_end, "wb", buffering=0)


def serve() -> None:
    if os.fork():
        return
    # A signal that nohup or `&` had the worker ignore would stay ignored in every job.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the supervisors.
    # What is done here is not done again in each supervisor.
    for cached in (boot_id, own_account, bash, procfs.nominal_frequency, procfs.huge_page_size):
        cached()
    gc.freeze()
    for line in sys.stdin.buffer:
        if os.fork() == 0:
            _supervise(os.fsdecode(line.removesuffix(b"\n")))


def _supervise(request: str) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        launch_by, _, folder = request.partition(" ")
        Supervisor(Record(Path(folder))).run(float(launch_by))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
