"""Locks that keep servers, migrations and restores from running at the same time."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection, connections

from core.sql import postgres
from shunter.errors import ShunterError

SCHEMA_KEY = zlib.crc32(b"shunter schema")


@contextmanager
def serving() -> Iterator[None]:
    """Hold the shared lock on the data folder, which any number of servers may do."""
    with _flocked("in-use", fcntl.LOCK_SH, "is being restored or moved. Try again afterwards"):
        yield


@contextmanager
def stopped() -> Iterator[None]:
    with _flocked("in-use", fcntl.LOCK_EX, "is in use. Stop Shunter first; its jobs run on"):
        yield


@contextmanager
def _flocked(name: str, kind: int, refusal: str) -> Iterator[None]:
    with (settings.SHUNTER_HOME / name).open("a+") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ShunterError(f"{settings.SHUNTER_HOME} {refusal}.") from None
        yield


@contextmanager
def migrating() -> Iterator[None]:
    """Hold the lock for migrating. Wait for its holder, on this machine or another."""
    with (settings.SHUNTER_HOME / "setup-lock").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            if connection.vendor == "postgresql":
                postgres.take_advisory_lock(SCHEMA_KEY)
            yield
        finally:
            connections.close_all()  # This releases the advisory lock.
