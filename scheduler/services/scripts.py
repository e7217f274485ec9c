"""Storing a submission's large scripts and environments once."""

from collections import defaultdict
from collections.abc import Sequence

from core import sql
from scheduler.models import Job, Script

MIN_BYTES = 1024
MIN_BYTES_IN_ALL = 16 * 1024
"""Less stays in the jobs' own rows, which spares a query whenever one is read."""


def store_large_ones(jobs: Sequence[Job], copies: Sequence[int]) -> None:
    """Give a Script to each unsaved job that needs one. `copies` is how many rows each becomes."""
    # The jobs of a rerun array share one dict, which may be long to encode.
    distinct = {id(job.env): job.env for job in jobs}
    encoded = {identity: repr(env) for identity, env in distinct.items()}
    alike: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        command, env = job.command, encoded[id(job.env)]
        if len(command) + len(env) >= MIN_BYTES:
            alike[command, env].append(number)

    scripts = [
        (Script(command=command, env=jobs[numbers[0]].env), numbers)
        for (command, env), numbers in alike.items()
        if (len(command) + len(env)) * sum(copies[n] for n in numbers) >= MIN_BYTES_IN_ALL
    ]
    sql.insert_instances([script for script, _ in scripts])
    for script, numbers in scripts:
        for job in map(jobs.__getitem__, numbers):
            job.script, job.command, job.env = script, "", {}
