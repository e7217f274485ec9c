"""What took long to read for one live page serves the refreshes of others for a few seconds."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from django.core.cache import caches
from django.http import HttpRequest

from core.pacing import is_refresh
from core.secrets import digest

TIMES_ITS_COST = 25
MIN_S, LONGEST_S = 1, 10

T = TypeVar("T")


def shared(request: HttpRequest, depends_on: tuple[object, ...], read: Callable[[], T]) -> T:
    """`depends_on` names the result, and must tell apart those who may see different things.

    A page that is loaded is always read afresh, so nobody misses what they have just done.
    """
    key = digest(repr(depends_on))
    with suppress(Exception):  # A file from another release, or one that a crash has cut short.
        if is_refresh(request) and (kept := caches["shared"].get(key)) is not None:
            return cast(T, kept)

    began, found = time.monotonic(), read()
    keep_s = min(TIMES_ITS_COST * (time.monotonic() - began), LONGEST_S)
    with suppress(OSError):  # A full disk.
        caches["shared"].delete(key)
        if keep_s >= MIN_S:
            caches["shared"].set(key, found, keep_s)
    return found
