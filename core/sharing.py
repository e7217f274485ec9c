"""A short-lived cache that lets the refreshes of many live pages share one slow query."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from django.core.cache import caches
from django.http import HttpRequest

from core.pacing import is_refresh
from core.secrets import digest

TTL_PER_READ_SECOND = 25
MIN_TTL_S, MAX_TTL_S = 1, 10

T = TypeVar("T")


def shared(request: HttpRequest, depends_on: tuple[object, ...], read: Callable[[], T]) -> T:
    """Return `read()`, or a cached result if the request is a live page's refresh.

    `depends_on` is the cache key, and must tell apart users who may see different things. A full
    page load never uses the cache, so nobody misses what they have just done.
    """
    key = digest(repr(depends_on))
    with suppress(Exception):  # A file from another release, or one that a crash has cut short.
        if is_refresh(request) and (kept := caches["shared"].get(key)) is not None:
            return cast(T, kept)

    began, found = time.monotonic(), read()
    ttl_s = min(TTL_PER_READ_SECOND * (time.monotonic() - began), MAX_TTL_S)
    with suppress(OSError):  # A full disk.
        caches["shared"].delete(key)
        if ttl_s >= MIN_TTL_S:
            caches["shared"].set(key, found, ttl_s)
    return found
