"""The jobs in a job's way, and those in theirs, as a tree of bounded size."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import TypedDict

from shunter.client import Client
from shunter.client.shapes import Job

MAX_BRANCHES = 5
MAX_CALLS = 8


class Link(TypedDict):
    job: Job
    blockers: list["Link"]
    more: int
    """How many of its blockers are left out."""


def of(client: Client, job: Job) -> Link:
    """Jobs that wait for the same ones have those listed once, under the last of them.

    A job whose blockers are all in the tree already gets none, as most in Slurm's line would.
    """
    top = _link(job)
    waiting = deque([top])
    seen: set[tuple[int, ...]] = set()
    while waiting and len(seen) < MAX_CALLS:
        link = waiting.popleft()
        reason, key = link["job"]["reason"], _blocked_by(link)
        is_told = {each["id"] for each in jobs_in(top)}.issuperset(key[:MAX_BRANCHES])
        if reason and not is_told and key not in seen:
            seen.add(key)
            link["blockers"] = [*map(_link, client.blockers(link["job"]["id"], MAX_BRANCHES))]
            link["more"] = max(reason["blocked_by_count"] - len(link["blockers"]), 0)
            waiting += [[*alike][-1] for _, alike in groupby(link["blockers"], _blocked_by)]
    return top


def jobs_in(link: Link) -> Iterator[Job]:
    for blocker in link["blockers"]:
        yield blocker["job"]
        yield from jobs_in(blocker)


def _link(job: Job) -> Link:
    return Link(job=job, blockers=[], more=0)


def _blocked_by(link: Link) -> tuple[int, ...]:
    return tuple(reason["blocked_by"]) if (reason := link["job"]["reason"]) else ()
