"""Pods' logs, stored as their jobs' output so that they outlive the pods."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from core.batches import batches
from scheduler.executors.kubernetes import runs
from scheduler.executors.kubernetes.client import Refused, Unreachable
from scheduler.executors.kubernetes.formats.log_lines import END, Position, numbered
from scheduler.executors.kubernetes.formats.objects import Pod
from scheduler.executors.kubernetes.runs import Context, Run
from scheduler.models import KubernetesObject
from scheduler.services import output

READS_PER_ROUND = 20
TIMEOUT_S = 3
LINES_AT_ONCE = 5000


class Container(NamedTuple):
    run: Run
    pod: Pod
    name: str

    @property
    def key(self) -> str:
        return f"{self.pod.name}/{self.name}"


class Reader:
    """Reads the running containers' logs in turn, a bounded number in each round."""

    def __init__(self) -> None:
        self._waiting: list[Container] = []

    def read_some(self, context: Context) -> None:
        if not self._waiting:
            self._waiting = [c for run in runs.of_pool(context.pool) for c in _unread(context, run)]
        some, self._waiting = self._waiting[:READS_PER_ROUND], self._waiting[READS_PER_ROUND:]
        for container in some:
            with suppress(Refused, Unreachable):  # A later round, or the last read, tries again.
                _read(context, container, time.monotonic() + TIMEOUT_S)


def read_all(context: Context, run: Run) -> None:
    """Read the rest, before the pods go or the job ends. What is left out is said in the output."""
    deadline = time.monotonic() + TIMEOUT_S
    for container in _unread(context, run):
        try:
            why = "" if _read(context, container, deadline) else "that took too long"
        except (Refused, Unreachable) as error:
            why = str(error)
        if why and not container.pod.is_live and not container.pod.is_deleted:
            note = f"[The rest of the log of {container.key} was not read: {why}]\n"
            _store(context, container, [(END, note.encode())])


def _unread(context: Context, run: Run) -> Iterator[Container]:
    for pod in context.state.pods_of(run.uid) if run.row and run.parts else ():
        containers = (Container(run, pod, name) for name in pod.started_containers)
        yield from (each for each in containers if _cursor(run.row, each) != END)


def _read(context: Context, container: Container, deadline: float) -> bool:
    """Store the container's new lines, and return whether there was time for them all."""
    if time.monotonic() > deadline:
        return False
    pod, known = container.pod, _cursor(container.run.row, container)
    query = {"container": container.name, "timestamps": "true", "sinceTime": known.time}
    lines = numbered(context.client.lines(f"{pod.path}/log", TIMEOUT_S, **query))
    # A line that is still being written is read again when it is whole.
    new = (each for each in lines if each[0] > known and (each[1][-1:] == b"\n" or not pod.is_live))
    for some in batches(new, LINES_AT_ONCE):
        _store(context, container, some)
        if len(some) == LINES_AT_ONCE and time.monotonic() > deadline:
            return False
    if not pod.is_live:
        _store(context, container, [(END, b"")])
    return True


def _store(context: Context, container: Container, lines: Sequence[tuple[Position, bytes]]) -> None:
    """Append those of the lines that no other read has stored meanwhile."""
    run, pod = container.run, container.pod
    prefix = f"[{container.key}] ".encode() if _has_company(context, container) else b""
    with context.holder.writing():
        row = KubernetesObject.objects.filter(pk=run.job.pk, uid=run.uid, followed=True).first()
        here = next((each for each in run.parts if each.node_name == pod.node), run.parts[0])
        part = run.job.attempts.filter(pk=here.pk).first()
        if not (row and part) or lines[-1][0] <= (known := _cursor(row, container)):
            return
        new = (line for at, line in lines if at > known and line)
        data = b"".join(
            prefix + line.removesuffix(b"\n") + b"\n" if prefix else line for line in new
        )
        output.append(part, part.output_size, data)
        row.log_cursors[container.key] = lines[-1][0]
        row.save(update_fields=["log_cursors"])


def _has_company(context: Context, container: Container) -> bool:
    """Whether other containers may write to the same output, so that its lines need its name."""
    run, pod = container.run, container.pod
    if not (run.job.is_adopted and run.row):
        return False
    is_alone = len(context.state.pods_of(run.uid)) == len(pod.started_containers) == 1
    return not is_alone or run.row.kind != "Job" or run.job.nodes > 1


def _cursor(row: KubernetesObject | None, container: Container) -> Position:
    return Position(*row.log_cursors.get(container.key, ())) if row else Position()
