"""The process that the caller started. It only forwards signals and the exit status.

Its child does the work, so that if either is killed outright, the other stops the command. Both
block signals and wait for them explicitly, so that none can interrupt a call to the server.
"""

import os
import signal
from typing import NamedTuple, NoReturn

from shunter.common import linux
from shunter.node.processes import descendants, signal_all

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


class StopSignal(NamedTuple):
    number: int
    from_keyboard: bool = False
    """The terminal sent it for a key such as Ctrl-C, so the command has received it too."""


class ParentProcess:
    """The child's view of its parent. The constructor forks, and returns only in the child."""

    def __init__(self) -> None:
        self.pid, self.has_exited = os.getpid(), False
        self.watched = {*STOP_SIGNALS, signal.SIGCHLD}
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # As under nohup.
            self.watched.remove(signal.SIGHUP)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, self.watched)
        linux.adopt_orphans()
        if child := os.fork():
            self._relay_to(child)

    def wait(self, seconds: float) -> StopSignal | None:
        """Wait for a stop signal, or until a child ends. The parent's death counts as SIGTERM."""
        info = signal.sigtimedwait(self.watched, max(seconds, 0))
        if info and info.si_signo in STOP_SIGNALS:
            return _stop(info)
        if os.getppid() != self.pid and not self.has_exited:
            self.has_exited = True
            return StopSignal(signal.SIGTERM)
        return None

    def _relay_to(self, child: int) -> NoReturn:
        while True:
            info = signal.sigwaitinfo(self.watched)
            if info.si_signo in STOP_SIGNALS and not _stop(info).from_keyboard:
                os.kill(child, info.si_signo)
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                if os.WIFSIGNALED(status):
                    signal_all(descendants(self.pid), signal.SIGKILL)
                os._exit(shell_status(status))


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _stop(info: signal.struct_siginfo) -> StopSignal:
    is_from_the_kernel = info.si_code > 0
    return StopSignal(info.si_signo, is_from_the_kernel and info.si_signo != signal.SIGHUP)
