"""Notices that a dataset's files have changed, without waiting long for a file server."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bytewindows.finding import find, matching
from core.words import counted
from datasets.probes.shards import FileStamp, Shard

TIMEOUT_S = 1
SLOW_S, REUSE_FACTOR, MAX_REUSE_S = 0.05, 10, 60
"""A folder that is slow to look through is taken as last seen for a while, to spare each cycle."""

Stamps = Mapping[str, FileStamp] | str
"""Each file's stamp by its name, or the reason that there are none."""


class Location(NamedTuple):
    path: str
    is_sharded: bool = False
    patterns: tuple[str, ...] = ()
    """If there are any, only the files that they match belong to it."""


class _Seen(NamedTuple):
    stamps: Stamps
    at: float
    good_for_s: float


_pending: dict[Location, tuple[Future[Stamps], float]] = {}
"""The reading in progress for each location, and the deadline for its result."""
_slow: dict[Location, _Seen] = {}


def current(where: Location) -> Stamps:
    """Read the stamps in a thread, so a server that hangs costs one timeout and stalls no cycle."""
    last = _slow.get(where, _Seen("", 0, 0))
    if (age_s := time.monotonic() - last.at) < last.good_for_s:
        return last.stamps
    new_future: Future[Stamps] = Future()
    future, deadline = _pending.setdefault(where, (new_future, time.monotonic() + TIMEOUT_S))
    if future is new_future:
        threading.Thread(target=_read_into, args=[where, future], daemon=True).start()
    with suppress(TimeoutError):
        return future.result(max(deadline - time.monotonic(), 0))
    return last.stamps if age_s < 2 * last.good_for_s else "its file system does not answer"


def read(where: Location) -> Stamps:
    """Read the stamps now, however long that takes."""
    try:
        files = find(where.path) if where.is_sharded else [Path(where.path)]
        if where.patterns:
            files = [file for pattern in where.patterns for file in matching(files, pattern)]
        return {file.name: FileStamp.of(file.stat()) for file in files}
    except OSError as error:
        return f"its file{'s' * where.is_sharded} cannot be read ({error.strerror})"


def describe_change(where: Location, known: Sequence[Shard], now: Stamps) -> str:
    """Say how the files differ from those that are known, or return ""."""
    if isinstance(now, str):
        return now
    changed = [shard for shard in known if now.get(shard.name) != shard.stamp]
    for shard in changed:
        subject = f"its shard {shard.name}" if where.is_sharded else "its file"
        more = f", and {counted(len(changed) - 1, 'other')} changed too" * (len(changed) > 1)
        if (stamp := now.get(shard.name)) is None:
            return f"{subject} is gone{more}"
        if stamp.size != shard.size:
            return f"{subject} had {shard.size:,} bytes, and now has {stamp.size:,}{more}"
        return f"{subject} has been written to or replaced{more}"
    # Not by name: the folder may have been replaced by a link to one that is not open to users.
    return f"it has {counted(added, 'new file')}" if (added := len(now) - len(known)) else ""


def _read_into(where: Location, future: Future[Stamps]) -> None:
    began, found = time.monotonic(), read(where)
    _slow.pop(where, None)
    if where.is_sharded and (took_s := time.monotonic() - began) > SLOW_S:
        _slow[where] = _Seen(found, time.monotonic(), min(REUSE_FACTOR * took_s, MAX_REUSE_S))
    del _pending[where]
    future.set_result(found)
