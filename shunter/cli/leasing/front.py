"""The process that the caller sees. It only passes on signals and the exit status.

The work is done by its child, so that whichever of the two is killed outright, the other stops
the command. Both block signals and ask for them, so that none can break off a call to the server.
"""

import os
import signal
from typing import NamedTuple, NoReturn

from shunter.common import linux
from shunter.node.processes import descendants, signal_all

STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


class Stop(NamedTuple):
    number: int
    is_typed: bool = False
    """The terminal sent it for a key such as Ctrl-C, and so to the command as well."""


class Front:
    """Making one forks, and returns only in the child."""

    def __init__(self) -> None:
        self.pid, self.has_gone = os.getpid(), False
        self.watched = {*STOPPING, signal.SIGCHLD}
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # As under nohup.
            self.watched.remove(signal.SIGHUP)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, self.watched)
        linux.adopt_orphans()
        if child := os.fork():
            self._relay_to(child)

    def wait(self, seconds: float) -> Stop | None:
        """It returns early when a child ends. The front's own death counts as SIGTERM."""
        told = signal.sigtimedwait(self.watched, max(seconds, 0))
        if told and told.si_signo in STOPPING:
            return _stop(told)
        if os.getppid() != self.pid and not self.has_gone:
            self.has_gone = True
            return Stop(signal.SIGTERM)
        return None

    def _relay_to(self, child: int) -> NoReturn:
        while True:
            told = signal.sigwaitinfo(self.watched)
            if told.si_signo in STOPPING and not _stop(told).is_typed:
                os.kill(child, told.si_signo)
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                if os.WIFSIGNALED(status):
                    signal_all(descendants(self.pid), signal.SIGKILL)
                os._exit(shell_status(status))


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _stop(told: signal.struct_siginfo) -> Stop:
    is_from_the_kernel = told.si_code > 0
    return Stop(told.si_signo, is_from_the_kernel and told.si_signo != signal.SIGHUP)
