"""What a runner and its caller say to each other: frames of a kind, a number and some bytes."""

import json
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple, NotRequired, TypedDict

HEADER = struct.Struct("!BiI")
CHUNK_BYTES = 1 << 16
MAX_UNTAKEN = 8
"""A sender of input waits when this many chunks are not yet taken, so signals can still pass."""


class Kind(IntEnum):
    START = auto()
    """An `Order`, in JSON."""
    INPUT = auto()
    """Without bytes, it ends the input."""
    TAKEN = auto()
    """Its number says how many tasks still read."""
    SIGNAL = auto()
    TERMINATE = auto()
    RESIZE = auto()
    """The rows and columns of the terminal, in JSON."""
    STDOUT = auto()
    STDERR = auto()
    """These two have the task's rank for their number."""
    EXITED = auto()
    """The task's rank, and its status in digits. A negative one is a signal."""


class Frame(NamedTuple):
    kind: int
    number: int
    data: bytes


class TaskOrder(TypedDict):
    rank: int
    env: NotRequired[dict[str, str]]
    gpus: NotRequired[list[int]]
    """The positions, among the job's GPUs on that node, of those that it sees."""
    takes_input: bool


class Order(TypedDict):
    """What a runner should start. Whatever is left out is as the job has it on that node."""

    tasks: list[TaskOrder]
    command: NotRequired[list[str]]
    step: NotRequired[int]
    env: NotRequired[dict[str, str]]
    from_node: NotRequired[list[str]]
    """The variables whose values come from the node, and not from `env`."""
    cwd: NotRequired[str]
    umask: NotRequired[int]
    rlimits: NotRequired[dict[str, int]]
    files: NotRequired[dict[str, str]]
    """Patterns for those of `input`, `output` and `error` that each task opens for itself."""
    append: NotRequired[bool]
    terminal: NotRequired[list[int]]
    """The rows and columns of a terminal for the task of rank 0."""


class Wire:
    """A connection on which any thread can send. One that has broken only ends its frames."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._reader = connection, connection.makefile("rb")
        self._sending = threading.Lock()

    def send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        with self._sending, suppress(OSError):
            self.connection.sendall(HEADER.pack(kind, number, len(data)) + data)

    def send_json(self, kind: int, value: object) -> None:
        self.send(kind, data=json.dumps(value).encode())

    def __iter__(self) -> Iterator[Frame]:
        with suppress(OSError):
            while len(header := self._reader.read(HEADER.size)) == HEADER.size:
                kind, number, size = HEADER.unpack(header)
                if len(data := self._reader.read(size)) < size:
                    return
                yield Frame(kind, number, data)

    def hang_up(self, how: int = socket.SHUT_RDWR) -> None:
        with suppress(OSError):
            self.connection.shutdown(how)
