"""The leased command, with every process that it starts."""

import errno
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from functools import partial

from shunter.cli.leasing.parent import shell_status
from shunter.cli.step import CannotRun
from shunter.common import linux
from shunter.node.processes import descendants, signal_all


class ProcessTree:
    """The command and its descendants, in the caller's process group so as to keep the terminal."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], stdout: int | None) -> None:
        linux.adopt_orphans()
        prepare = partial(_prepare, os.getpid())
        start = partial(
            subprocess.Popen, env=env, stdout=stdout, close_fds=False, preexec_fn=prepare
        )
        try:
            try:
                self._process = start(command)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                self._process = start(["/bin/sh", "-c", '"$@"', "sh", *command])  # No shebang.
        except OSError as error:
            raise CannotRun(f"Cannot run {command[0]}: {error.strerror}.") from None

    @property
    def status(self) -> int | None:
        """The command's own exit status, once it has ended."""
        return self._process.returncode

    def reap(self) -> bool:
        """Reap the processes that have exited, and return whether any is left."""
        try:
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                if dead[0] == self._process.pid:
                    self._process.returncode = shell_status(dead[1])
        except ChildProcessError:
            return False
        return True

    def signal(self, number: int) -> None:
        signal_all(descendants(os.getpid()), number, signal.SIGCONT)


def _prepare(parent: int) -> None:
    linux.die_with(parent)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
