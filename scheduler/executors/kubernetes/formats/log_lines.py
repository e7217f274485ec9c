"""A container's log with timestamps, numbered so that a later read can skip what is known."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

STAMPED = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")


class Position(NamedTuple):
    """These sort as their lines do, though several lines may share a time."""

    time: str = ""
    nth: int = 0


END = Position("end")
"""It sorts after any time, and stands for a finished container whose log has all been read."""


def numbered(lines: Iterable[bytes]) -> Iterator[tuple[Position, bytes]]:
    """Yield each line without its timestamp. Output and errors may be stamped out of order."""
    at = Position()
    for line in lines:
        time = ""
        if found := STAMPED.match(line):
            second, fraction, zone = (part.decode() for part in found.groups(b""))
            time, line = f"{second}.{fraction:0<9}{zone}", line[found.end() :]
        at = Position(time, 1) if time > at.time else Position(at.time, at.nth + 1)
        yield at, line
