from collections.abc import Sequence

from core.words import counted, listed
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Node, Request, Snapshot, Standing
from scheduler.engine.words import RESOURCES, amount, figure


class FitScheduler:
    """Keeps a job out of the line if no other job's end could make room for it."""

    name = "FitScheduler"

    def __init__(self) -> None:
        self._verdicts: dict[Request, Reason | None] = {}

    def refresh(self, snapshot: Snapshot) -> None:
        self._verdicts.clear()

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if job.request not in self._verdicts:
            self._verdicts[job.request] = self._judge(job.request, snapshot.nodes)
        return self._verdicts[job.request]

    def _judge(self, request: Request, nodes: Sequence[Node]) -> Reason | None:
        size = request._replace(standing=Standing.SUPERUSER)
        large = [node for node in nodes if node.suits(size)]
        if len(large) < request.nodes:
            message = f"can never fit: {_too_large(request, nodes, len(large))}"
            return self._refuse("never_fits", message, request, len(large))

        suitable = [node for node in large if node.suits(request)]
        if len(suitable) < request.nodes:
            message = _no_account(request, [node for node in large if not node.suits(request)])
            return self._refuse("account", message, request, len(suitable))

        away = [node for node in suitable if not node.available]
        if len(suitable) - len(away) < request.nodes:
            states = [f"{node.name} is {'drained' if node.live else 'down'}" for node in away]
            message = f"too few nodes that could run it are available: {listed(states)}"
            return self._refuse("unavailable", message, request, len(suitable) - len(away))
        return None

    def _refuse(self, code: str, message: str, request: Request, found: int) -> Reason:
        figures = {"nodes_needed": request.nodes, "nodes_found": found}
        return Reason(self.name, code, message, figures=figures)


def _too_large(request: Request, nodes: Sequence[Node], large: int) -> str:
    if not nodes:
        return "the pool has no nodes"
    for resource in RESOURCES:
        needs, most = getattr(request, resource), max(getattr(n, resource) for n in nodes)
        if needs > most:
            has = f"the largest has {figure(resource, most)}" if most else "none has any"
            return f"it needs {amount(resource, needs)} on one node, and {has}"
    each = listed([amount(r, getattr(request, r)) for r in RESOURCES if getattr(request, r)])
    return f"it needs {counted(request.nodes, 'node')} with {each}, and the pool has {large:,}"


def _no_account(request: Request, closed: Sequence[Node]) -> str:
    if request.standing is Standing.UNMAPPED and any(Standing.MAPPED in n.admits for n in closed):
        return (
            "it would run as the worker's own account, root, because its submitter has no Unix "
            "account; an admin must map one to them"
        )
    return (
        "it would run as the worker's own account and could read the worker's files; an admin "
        "must mark the pool as trusted, or run the worker as root and map accounts"
    )
