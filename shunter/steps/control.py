"""The caller's side of running tasks: it passes on their input, output and signals, and waits."""

import errno
import os
import signal
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from shunter.steps.printing import Printer
from shunter.steps.reporting import exit_code
from shunter.steps.wire import CHUNK_BYTES, MAX_UNTAKEN, Kind, Order, Wire

FORWARDED = {
    signal.Signals[f"SIG{name}"] for name in ("ALRM", "HUP", "INT", "QUIT", "USR1", "USR2", "XCPU")
}
HANDLED = {*FORWARDED, signal.SIGTERM, signal.SIGWINCH}
DEFAULT_SIZE = [24, 80]


@dataclass
class Remote:
    """A runner, as its caller sees it."""

    node: str
    wire: Wire
    order: Order
    untaken: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_UNTAKEN))
    wants_input: bool = True


@dataclass
class Control:
    remotes: Sequence[Remote]
    stdout: Printer
    stderr: Printer
    stdin: int = 0
    grace_s: float = 30
    """How long after SIGTERM the tasks are killed."""
    on_exit: Callable[[Remote, int, int], None] = lambda remote, rank, status: None
    statuses: dict[int, int] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)
    """The nodes whose connection ended before their tasks did."""
    write_error: OSError | None = None
    is_terminating: bool = False

    def run(self) -> int:
        """Start the tasks, and return the highest of their exit codes once all have ended."""
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, its input just ends.
        for remote in self.remotes:
            remote.wire.send_json(Kind.START, remote.order)
        with _raw(self.stdin, is_wanted="terminal" in self.remotes[0].order):
            followers = [_thread(self._follow, remote) for remote in self.remotes]
            _thread(self._send_input)
            _thread(self._send_signals)
            for follower in followers:
                follower.join()
        return max([int(bool(self.problem)), *map(exit_code, self.statuses.values())])

    @property
    def problem(self) -> str:
        """What went wrong that the tasks themselves do not know of."""
        if self.lost:
            return f"Lost contact with the tasks on {', '.join(self.lost)}."
        return f"Some output was lost: {self.write_error.strerror}." if self.write_error else ""

    def terminate(self) -> None:
        self.is_terminating = True
        self._send(Kind.TERMINATE)
        self.later(self.grace_s, lambda: self._send(Kind.SIGNAL, signal.SIGKILL))

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)  # The timer's thread inherits this.
        timer = threading.Timer(seconds, action)
        timer.daemon = True
        timer.start()

    def _send(self, kind: Kind, number: int = 0) -> None:
        for remote in self.remotes:
            remote.wire.send(kind, number)

    def _follow(self, remote: Remote) -> None:
        for kind, number, data in remote.wire:
            if kind == Kind.TAKEN:
                remote.wants_input = number > 0
                remote.untaken.release()
            elif kind == Kind.EXITED:
                self._flush(number)
                self.statuses[number] = int(data)
                self.on_exit(remote, number, int(data))
            else:
                with self._writing():
                    (self.stdout if kind == Kind.STDOUT else self.stderr).write(number, data)
        remote.wire.hang_up()
        remote.wants_input = False
        remote.untaken.release()
        ranks = [task["rank"] for task in remote.order["tasks"]]
        for rank in ranks:
            self._flush(rank)
        if not all(rank in self.statuses for rank in ranks):
            self.lost.append(remote.node)
            self.terminate()

    def _flush(self, rank: int) -> None:
        with self._writing():
            self.stdout.flush(rank)
            self.stderr.flush(rank)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno == errno.EPIPE:  # As if the tasks wrote to that pipe themselves.
                self._send(Kind.SIGNAL, signal.SIGPIPE)
            else:
                self.write_error = error

    def _send_input(self) -> None:
        readers = [r for r in self.remotes if any(t["takes_input"] for t in r.order["tasks"])]
        while readers := [remote for remote in readers if remote.wants_input]:
            data = b""
            with suppress(OSError):
                data = os.read(self.stdin, CHUNK_BYTES)
            for remote in readers:
                remote.untaken.acquire()
                remote.wire.send(Kind.INPUT, data=data)
            if not data:
                return

    def _send_signals(self) -> None:
        while number := signal.sigwait(HANDLED):
            if number == signal.SIGTERM:
                self.terminate()
            elif number == signal.SIGWINCH:
                self.remotes[0].wire.send_json(Kind.RESIZE, terminal_size())
            else:
                self._send(Kind.SIGNAL, number)


def terminal_size() -> list[int]:
    """Return the rows and columns of this process's terminal."""
    for descriptor in (0, 1, 2):
        with suppress(termios.error):
            return list(termios.tcgetwinsize(descriptor))
    return DEFAULT_SIZE


@contextmanager
def _raw(terminal: int, *, is_wanted: bool) -> Iterator[None]:
    """Pass every key on, Ctrl-C too, for the terminal at the other end to act on."""
    if not (is_wanted and os.isatty(terminal)):
        yield
        return
    before = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSADRAIN, before)


def _thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
