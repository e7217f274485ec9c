"""The `--format` and `--Format` of squeue and sinfo."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from shunter.cli.terminal import escape_controls
from shunter.errors import ShunterError

Row = TypeVar("Row")
DEFAULT_WIDTH = 20


class Field(NamedTuple, Generic[Row]):
    letter: str
    """What follows `%` for it. Empty if it has only a name."""
    heading: str
    value: Callable[[Row], object]


class Column(NamedTuple):
    name: str
    """Empty for the text before the first column."""
    width: int = 0
    is_right: bool = False
    suffix: str = ""


class Table(Generic[Row]):
    """The fields that a command has, by their names in lower case."""

    def __init__(self, fields: Mapping[str, Field[Row]]) -> None:
        self.fields = fields
        self.names = {field.letter: name for name, field in fields.items() if field.letter}

    def by_letters(self, text: str) -> list[Column]:
        """Parse `%.18i %j`."""
        opening, *parts = text.split("%")
        columns = [Column("", suffix=opening)]
        for part in parts:
            found = re.fullmatch(r"(\.?)([0-9]{0,4})(.)(.*)", part, re.DOTALL)
            if not (found and found[3] in self.names) or part == "all":
                raise ShunterError(f"Invalid format specification: %{part[:20]}")
            columns.append(
                Column(self.names[found[3]], int(found[2] or 0), bool(found[1]), found[4])
            )
        return columns

    def by_names(self, text: str) -> list[Column]:
        """Parse `JobID:.18,Name:|`."""
        columns = []
        for part in filter(None, text.split(",")):
            found = re.fullmatch(r"([^:]*)(:(\.?)([0-9]{0,4})(.*))?", part, re.DOTALL)
            if not (found and (name := found[1].lower()) in self.fields):
                raise ShunterError(f"Invalid format specification: {part[:20]}")
            width = int(found[4] or 0) if found[2] else DEFAULT_WIDTH
            columns.append(Column(name, width, bool(found[3]), found[5] or ""))
        return columns

    def values(self, columns: Sequence[Column], row: Row) -> list[str]:
        return [str(self.fields[each.name].value(row)) if each.name else "" for each in columns]

    def show(self, columns: Sequence[Column], rows: Iterable[Row], *, has_header: bool) -> None:
        if has_header:
            _show(
                columns, [self.fields[each.name].heading if each.name else "" for each in columns]
            )
        for row in rows:
            _show(columns, self.values(columns, row))

    def ordered(self, rows: Iterable[Row], keys: str) -> list[Row]:
        """Sort as `--sort=P,-i` asks. Numbers within a value count as numbers."""
        found = list(rows)
        for sign, letter in reversed(re.findall(r"([+-]?)([^,+-])", keys)):
            if letter not in self.names:
                raise ShunterError(f"Invalid sort specification: {letter}")
            value = self.fields[self.names[letter]].value
            found.sort(key=lambda row: _natural(str(value(row))), reverse=sign == "-")
        return found


def _natural(text: str) -> list[tuple[str, int]]:
    return [(word, int(digits or 0)) for word, digits in re.findall("([^0-9]*)([0-9]{0,30})", text)]


def _show(columns: Sequence[Column], values: Sequence[str]) -> None:
    cells = []
    for (_, width, is_right, suffix), value in zip(
        columns, map(escape_controls, values), strict=True
    ):
        cut = value[: width or None]
        cells.append((cut.rjust(width) if is_right else cut.ljust(width)) + suffix)
    print("".join(cells))
