"""Writes what a step's tasks print: by whole lines, so that those of two tasks do not mix."""

import threading
from collections import defaultdict
from collections.abc import Callable

from shunter.common import linux
from shunter.steps.wire import CHUNK_BYTES


class Printer:
    """One of the two streams of all tasks. `target` gives each rank's descriptor, or None."""

    def __init__(
        self, target: Callable[[int], int | None], *, label_width: int = 0, by_lines: bool = True
    ) -> None:
        self.target, self.label_width = target, label_width
        self.by_lines = by_lines or bool(label_width)
        self.unfinished: defaultdict[int, bytes] = defaultdict(bytes)
        self._writing = threading.Lock()

    def write(self, rank: int, data: bytes) -> None:
        """Raises OSError if the output cannot be written."""
        data = self.unfinished.pop(rank, b"") + data
        if self.by_lines:
            # A progress bar ends its lines with a carriage return.
            end = max(data.rfind(b"\n"), -1 if self.label_width else data.rfind(b"\r")) + 1
            if len(data) - end < CHUNK_BYTES:
                data, self.unfinished[rank] = data[:end], data[end:]
        self._emit(rank, data)

    def flush(self, rank: int) -> None:
        self._emit(rank, self.unfinished.pop(rank, b""))

    def _emit(self, rank: int, data: bytes) -> None:
        if not data:
            return
        if self.label_width:
            label = b"%*d: " % (self.label_width, rank)
            data = b"".join(
                b"%s%s\n" % (label, line) for line in data.removesuffix(b"\n").split(b"\n")
            )
        with self._writing:
            if (descriptor := self.target(rank)) is not None:
                linux.write_all(descriptor, data)
