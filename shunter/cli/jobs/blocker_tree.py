"""A job's blockers, and theirs in turn, as a tree of bounded size."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import TypedDict

from shunter.client import Client
from shunter.client.shapes import Job

MAX_BRANCHES = 5
MAX_CALLS = 8


class BlockerNode(TypedDict):
    """A job in the tree. These keys are printed by `why --json`."""

    job: Job
    blockers: list["BlockerNode"]
    more: int
    """How many of its blockers are left out."""


def of(client: Client, job: Job) -> BlockerNode:
    """Fetch the tree, breadth first.

    Jobs with the same blockers have those listed once, under the last of them. A job whose blockers
    are all in the tree already gets no branch, as is true of most in Slurm's queue.
    """
    root = _leaf(job)
    waiting = deque([root])
    seen: set[tuple[int, ...]] = set()
    while waiting and len(seen) < MAX_CALLS:
        node = waiting.popleft()
        reason, key = node["job"]["reason"], _blocked_by(node)
        is_shown = {each["id"] for each in jobs_in(root)}.issuperset(key[:MAX_BRANCHES])
        if reason and not is_shown and key not in seen:
            seen.add(key)
            node["blockers"] = [*map(_leaf, client.blockers(node["job"]["id"], MAX_BRANCHES))]
            node["more"] = max(reason["blocked_by_count"] - len(node["blockers"]), 0)
            waiting += [[*alike][-1] for _, alike in groupby(node["blockers"], _blocked_by)]
    return root


def jobs_in(node: BlockerNode) -> Iterator[Job]:
    for blocker in node["blockers"]:
        yield blocker["job"]
        yield from jobs_in(blocker)


def _leaf(job: Job) -> BlockerNode:
    return BlockerNode(job=job, blockers=[], more=0)


def _blocked_by(node: BlockerNode) -> tuple[int, ...]:
    return tuple(reason["blocked_by"]) if (reason := node["job"]["reason"]) else ()
