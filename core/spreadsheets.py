"""CSV to and from spreadsheets. It imports no Django, so the commands may use it."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime

import webencodings


class NotText(ValueError):
    pass


def decoded(content: bytes) -> str:
    try:
        return str(webencodings.decode(content, "utf-8", errors="strict")[0])
    except UnicodeDecodeError:
        raise NotText("This is not UTF-8 text. Save it as “CSV UTF-8”.") from None


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return CSV that is safe to open in a spreadsheet."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    # A spreadsheet would run such text as a formula.
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value
