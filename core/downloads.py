from collections.abc import Iterable, Sequence

from django.http import StreamingHttpResponse

from core.batches import batches
from core.spreadsheets import as_csv


def csv_response(file_name: str, rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    attachment = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    chunks = map(as_csv, batches(rows, 1000))
    return StreamingHttpResponse(chunks, "text/csv; charset=utf-8", headers=attachment)
