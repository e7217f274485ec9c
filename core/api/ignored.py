"""Names, in a `Warning` header, whatever a call gave that had no effect.

Refusing such a call would break programs that work today. A parameter counts as ignored if nothing
read it, so no list of them can go out of date.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict, RawPostDataException

MAX_NAMES = 10
BODY_READ = "shunter.body_read"


def note_body_read(meta: dict[str, Any]) -> None:
    meta[BODY_READ] = True


def warn(response: HttpResponse, text: str) -> None:
    warning = f"299 - {json.dumps(text)}"
    response.headers["Warning"] = ", ".join(filter(None, [response.get("Warning"), warning]))


class WatchedQuery(QueryDict):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.asked: set[str] = set()
        super().__init__(*args, **kwargs)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def getlist(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().getlist(key, default)


class WarnOfIgnored:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not request.path.startswith("/api/v1/"):
            return self.get_response(request)
        request.GET = query = WatchedQuery(request.META.get("QUERY_STRING", ""))  # type: ignore[assignment]
        response = self.get_response(request)
        if response.status_code < 300:
            warn_of(response, "parameter", query.keys() - query.asked)
            warn_of(response, "field", _unread_fields(request))
        return response


def _unread_fields(request: HttpRequest) -> Iterable[str]:
    """Return the fields of a body that nothing read. Django refuses to give a streamed one."""
    if BODY_READ in request.META:
        return []
    with suppress(RawPostDataException, ValueError, RecursionError):
        if request.content_type != "application/json":
            return ["(the whole body)"] if request.body else []
        return given if isinstance(given := json.loads(request.body), dict) else []
    return []


def warn_of(response: HttpResponse, kind: str, names: Iterable[str]) -> None:
    if found := [name[:50] for name in sorted(names)[:MAX_NAMES]]:
        warn(response, f"Ignored the unknown {kind}{'s' * (len(found) > 1)}: {' '.join(found)}")
