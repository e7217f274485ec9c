"""Printing. All text is escaped on its way out, so only this module can control a terminal."""

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

from rich.cells import cell_len, set_cell_size

CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 94, "magenta": 35}
GAP = "  "
MIN_COLUMN_WIDTH = 12


class Styled(NamedTuple):
    text: str
    style: str = ""


Part = str | Styled


def show(*parts: Part) -> None:
    """Print a line to standard output."""
    print(_line(parts, sys.stdout))


def show_json(answer: object) -> None:
    print(json.dumps(answer, indent=2))


def note(*parts: Part) -> None:
    """Print a line to standard error, apart from the output that a script may be reading."""
    with suppress(OSError):  # A terminal that has hung up must not stop a lease's release.
        print(_line(parts, sys.stderr), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(Styled("warning: ", "yellow"), text)


def print_error(error: Exception) -> None:
    note(Styled("shunter: ", "red"), " ".join(str(error).splitlines()))


def table(rows: Sequence[Sequence[Part]], *, cut: Sequence[int] = ()) -> None:
    """Print aligned rows. To fit a terminal, the columns in `cut` shrink, the widest first."""
    cells = [[_escaped(part) for part in row] for row in rows]
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    if cut and (terminal_width := columns()):
        for _ in range(sum(widths) + len(GAP) * (len(widths) - 1) - terminal_width):
            widest = max(cut, key=widths.__getitem__)
            widths[widest] -= widths[widest] > MIN_COLUMN_WIDTH
    for row in cells:
        *first, last = (_truncated(cell, width) for cell, width in zip(row, widths, strict=True))
        line = GAP.join(_line([cell], sys.stdout) for cell in first if cell.text)
        print(f"{line}{GAP}{_line([Styled(last.text.rstrip(), last.style)], sys.stdout)}".rstrip())


def headings(*names: str) -> list[Part]:
    return [Styled(name, "bold") for name in names]


def columns() -> int:
    """Return the terminal's width, or 0 if the output goes elsewhere."""
    return os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0


def unicode_or_ascii(unicode: str, plain: str) -> str:
    return unicode if sys.stdout.encoding.lower().startswith("utf") else plain


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def escape_controls(text: str) -> str:
    """Escape unprintable characters. This module does so itself; call it for Typer's output."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _line(parts: Sequence[Part], stream: TextIO) -> str:
    paint = _coloured if has_colour(stream) else lambda part: part.text
    return "".join(paint(_escaped(part)) for part in parts)


def _escaped(part: Part) -> Styled:
    text, style = Styled(part) if isinstance(part, str) else part
    return Styled(escape_controls(text), style)


def _coloured(part: Styled) -> str:
    return f"\x1b[{CODES[part.style]}m{part.text}\x1b[0m" if part.style and part.text else part.text


def _truncated(cell: Styled, width: int) -> Styled:
    if cell_len(cell.text) <= width:
        return Styled(set_cell_size(cell.text, width), cell.style)
    index = "".join(re.findall(r"\[[0-9]{1,9}\]$", cell.text))  # It tells an array's jobs apart.
    start = set_cell_size(cell.text, max(width - 1 - len(index), 0))
    return Styled(start + unicode_or_ascii("…", "~") + index, cell.style)
