"""A stream that outlives the channels that carry it, so that a shell survives a lost connection.

Each piece of data has its offset in the stream, and is kept until the other side has passed it on.
A new channel begins with all that is still kept, and the other side skips what it has.
"""

import select
import socket
import time
from contextlib import suppress
from enum import IntEnum, auto
from struct import Struct

HEADER = Struct("!BQI")
CHUNK_BYTES = 1 << 16
MAX_KEPT_BYTES = 1 << 20
HEARTBEAT_S = 5
SILENCE_TIMEOUT_S = 20


class Kind(IntEnum):
    DATA = auto()
    PASSED_ON = auto()
    """How many bytes have reached the other side's own socket. It is the heartbeat too."""
    END = auto()


class Link:
    def __init__(self, local: socket.socket) -> None:
        self.local = local
        local.setblocking(False)
        self.kept, self.kept_from = bytearray(), 0
        self.arrived, self.passed_on = bytearray(), 0
        self.has_local_ended = self.has_other_ended = False
        self.heard_at = time.monotonic()

    def carry(
        self, channel: socket.socket, *, unless_readable: socket.socket | None = None
    ) -> bool:
        """Use the channel while it lasts. Returns True if the stream is over, and False if not."""
        channel.setblocking(False)
        incoming, outgoing = bytearray(), bytearray(_frame(Kind.PASSED_ON, self.passed_on))
        for start in range(0, len(self.kept), CHUNK_BYTES):
            piece = self.kept[start : start + CHUNK_BYTES]
            outgoing += _frame(Kind.DATA, self.kept_from + start, piece)
        opened_at = beat_at = time.monotonic()
        rivals = [unless_readable] if unless_readable else []
        with channel, suppress(OSError):
            while not self._is_over():
                if (now := time.monotonic()) - max(self.heard_at, opened_at) > SILENCE_TIMEOUT_S:
                    return False
                if now >= beat_at:
                    outgoing += _frame(Kind.PASSED_ON, self.passed_on)
                    beat_at = now + HEARTBEAT_S
                has_space = len(self.kept) < MAX_KEPT_BYTES and not self.has_local_ended
                readable, writable, _ = select.select(
                    [channel, *rivals, *[self.local] * has_space],
                    [channel] * bool(outgoing) + [self.local] * bool(self.arrived),
                    [],
                    beat_at - now,
                )
                if unless_readable in readable:
                    return False
                if self.local in readable:
                    outgoing += self._read_local()
                if self.local in writable:
                    outgoing += self._write_local()
                if channel in readable:
                    if not (data := channel.recv(CHUNK_BYTES)):
                        break
                    incoming += data
                    self._take_frames(incoming)
                elif channel in writable:
                    del outgoing[: channel.send(outgoing)]
            else:
                channel.settimeout(HEARTBEAT_S)
                channel.sendall(outgoing + _frame(Kind.END, 0))
        return self._is_over()

    def close(self) -> None:
        """End the stream for the local side, after what has arrived for it."""
        with self.local, suppress(OSError):
            self.local.settimeout(HEARTBEAT_S)
            self.local.sendall(self.arrived)
            self.local.shutdown(socket.SHUT_RDWR)

    def _is_over(self) -> bool:
        return self.has_other_ended or (self.has_local_ended and not self.kept)

    def _read_local(self) -> bytes:
        data = b""
        with suppress(ConnectionError):
            data = self.local.recv(CHUNK_BYTES)
        self.has_local_ended = not data
        frame = _frame(Kind.DATA, self.kept_from + len(self.kept), data)
        self.kept += data
        return frame

    def _write_local(self) -> bytes:
        try:
            size = self.local.send(self.arrived)
        except ConnectionError:
            size = len(self.arrived)
        del self.arrived[:size]
        self.passed_on += size
        return _frame(Kind.PASSED_ON, self.passed_on)

    def _take_frames(self, incoming: bytearray) -> None:
        self.heard_at = time.monotonic()
        while len(incoming) >= HEADER.size:
            kind, offset, size = HEADER.unpack_from(incoming)
            if len(incoming) < (end := HEADER.size + size):
                return
            data, received = incoming[HEADER.size : end], self.passed_on + len(self.arrived)
            del incoming[:end]
            if kind == Kind.END:
                self.has_other_ended = True
            elif kind == Kind.DATA and offset <= received:
                self.arrived += data[received - offset :]
            elif kind == Kind.PASSED_ON and offset >= self.kept_from:
                del self.kept[: offset - self.kept_from]
                self.kept_from = offset
            else:
                raise ConnectionError("This channel belongs to another stream.")


def _frame(kind: Kind, offset: int, data: bytes | bytearray = b"") -> bytes:
    return HEADER.pack(kind, offset, len(data)) + data
