import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from django.http import StreamingHttpResponse

from core.batches import batches


def csv_response(file_name: str, rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    attachment = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return StreamingHttpResponse(_chunks(rows), "text/csv; charset=utf-8", headers=attachment)


def _chunks(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for batch in batches(rows, 1000):
        chunk = io.StringIO()
        csv.writer(chunk).writerows(map(_cell, row) for row in batch)
        yield chunk.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    # A spreadsheet would run such text as a formula.
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value
