"""Writes a job's output: unchanged to a file or a pipe, and sanitised to a terminal."""

import codecs
import re
from collections import defaultdict
from typing import TextIO

from shunter.cli.terminal import has_colour

# Colours, and what progress bars use to draw a line again.
ALLOWED_ESCAPES = r"\x1b\[[0-9;:]*[mKAG]|\x1b\[\?25[hl]"
CONTROLS = re.compile(rf"({ALLOWED_ESCAPES})|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")
PARTIAL_ESCAPE = re.compile(r"\x1b(\[\??[0-9;:]{0,40})?\Z")
RESET = "\x1b[0m\x1b[?25h"


class OutputDecoder:
    """Decodes output in pieces, holding back a character or escape sequence that is split."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def decode(self, data: bytes) -> str:
        text = self._held + self._decoder.decode(data)
        cut = found.start() if (found := PARTIAL_ESCAPE.search(text)) else len(text)
        self._held = text[cut:]
        return text[:cut]


class Output:
    """Writes the output of several attempts to one stream, with a heading where they change."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.decoders: defaultdict[int, OutputDecoder] = defaultdict(OutputDecoder)
        self.heading = ""
        self.is_mid_line = self.has_coloured = False

    def write(self, data: bytes, source: int = 0, heading: str = "") -> None:
        if heading and heading != self.heading:
            self.heading = heading
            self.write(b"\n" * self.is_mid_line + f"==> {heading} <==\n".encode())
        if data:
            self.is_mid_line = not data.endswith(b"\n")
        if self.stream.isatty():
            self.stream.write(CONTROLS.sub(self._sanitise, self.decoders[source].decode(data)))
        else:
            self.stream.buffer.write(data)
        self.stream.flush()

    def reset_terminal(self) -> None:
        """Leave a terminal ready for whatever is printed next."""
        if self.stream.isatty():
            self.stream.write(RESET * self.has_coloured + "\n" * self.is_mid_line)
            self.stream.flush()
            self.is_mid_line = self.has_coloured = False

    def _sanitise(self, control: re.Match[str]) -> str:
        if not control[1]:
            return ascii(control[0])[1:-1]
        self.has_coloured |= has_colour(self.stream)
        return control[1] if self.has_coloured else ""
