"""Running a probe in a child process, which may die without harm and can be cancelled."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from core.services.runs import Progress, RunFailed
from shunter.common import linux

REPORT_EVERY_S = 0.5


def probe(name: str, progress: Progress, **arguments: object) -> dict[str, Any]:
    """Run the named probe with these arguments, and return its result. Raises RunFailed."""
    with (
        _as_file(arguments) as given,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "datasets.probes", name],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            stdin=given,
            stdout=subprocess.PIPE,
            preexec_fn=partial(linux.die_with, os.getpid()),
        ) as child,
    ):
        assert child.stdout
        try:
            messages = _read_messages(child.stdout.fileno(), progress)
        except BaseException:
            child.kill()
            raise
    if "result" in messages:
        return dict(messages["result"])
    raise RunFailed(messages.get("error") or _describe_exit(child.returncode))


@contextmanager
def _as_file(arguments: object) -> Iterator[IO[str]]:
    """A list of shards is too long for a command line."""
    with tempfile.TemporaryFile("w+") as file:
        json.dump(arguments, file)
        file.seek(0)
        yield file


def _read_messages(pipe: int, progress: Progress) -> dict[str, Any]:
    """Merge the child's lines of JSON until it exits.

    Progress is reported on time even if the child is silent, since that is how a cancel is noticed.
    """
    messages: dict[str, Any] = {"progress": 0}
    unfinished, reported_at = b"", time.monotonic()
    while True:
        if select.select([pipe], [], [], REPORT_EVERY_S)[0]:
            if not (data := os.read(pipe, 1 << 16)):
                return messages
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                messages |= json.loads(line)
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            progress(messages["progress"])
            reported_at = time.monotonic()


def _describe_exit(status: int) -> str:
    if status == -signal.SIGBUS:
        return "The file was cut short, or its disk failed, while it was being read."
    if status < 0:
        return f"Its process was killed by signal {-status}, perhaps for lack of memory."
    return f"Its process exited with {status}; see the log."
