"""Answering 503 while the database is busy or down, so that clients know to try again.

These are Django's error views and not middleware, since only they see an error that other
middleware raises.
"""

import logging
import sqlite3
import sys

from django import db
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

RETRY_AFTER_S = 5
MESSAGE = "The database is busy or cannot be reached. Try again in a few seconds."

# SQLite raises OperationalError for a faulty query too, so the class does not tell.
SQLITE_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
}
POSTGRES_STATES = (
    "08",  # The connection failed.
    "25006",  # The server is a read-only standby.
    "25P03",  # The transaction was idle for too long.
    "40",  # A deadlock, or a serialization failure.
    "53",  # Out of connections, memory or disk.
    "55P03",  # A lock timed out.
    "57",  # A statement timed out, or the server is starting or stopping.
)


def server_error(request: HttpRequest) -> HttpResponse:
    if find_outage(sys.exception()):
        return _unavailable(request)
    return defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django reports a session that it could not save as a bad request, whatever the cause."""
    if find_outage(exception):
        return _unavailable(request)
    return defaults.bad_request(request, exception)


def find_outage(error: BaseException | None) -> BaseException | None:
    """Return the error behind this one, if it says that the database is busy or down."""
    while error and not _is_outage(error):
        error = error.__context__
    return error


class OutageLogFilter(logging.Filter):
    """Logs an outage's cause in place of a traceback, which every request would repeat."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and (outage := find_outage(record.exc_info[1])):
            record.msg = f"{record.getMessage()}: {' '.join(str(outage).split())}"
            record.args = record.exc_info = None
        return True


def _is_outage(error: BaseException) -> bool:
    if not isinstance(error, db.Error):
        return False
    driver_error = error.__cause__
    if isinstance(driver_error, sqlite3.Error):
        primary_code = getattr(driver_error, "sqlite_errorcode", 0) & 0xFF
        return primary_code in SQLITE_CODES
    if state := getattr(driver_error, "sqlstate", None):
        return bool(state.startswith(POSTGRES_STATES))
    return isinstance(error, db.OperationalError | db.InterfaceError)  # The server did not answer.


def _unavailable(request: HttpRequest) -> HttpResponse:
    headers = {"Retry-After": str(RETRY_AFTER_S)}
    if request.path_info == "/write":
        headers["X-Influxdb-Error"] = MESSAGE
        return JsonResponse({"error": MESSAGE}, status=503, headers=headers)
    if request.path_info.startswith(("/api/v1/", "/api/schema/", "/metrics")):
        return JsonResponse({"detail": MESSAGE}, status=503, headers=headers)
    # Without the request, whose user would be read from the database.
    page = render_to_string("503.html", {"message": MESSAGE})
    return HttpResponse(page, status=503, headers=headers)
