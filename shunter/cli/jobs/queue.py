"""`shunter queue`."""

from typing import Annotated, Any, get_args

import typer

from core.words import duration
from shunter.cli import terminal
from shunter.cli.jobs import options, wording
from shunter.client import Client
from shunter.client.shapes import ACTIVE, Job, State, may_be_found
from shunter.common import amounts

HEADINGS = ("ID", "NAME", "USER", "POOL", "STATE", "PRI", "TIME", "SIZE", "WHERE OR WHY")


def queue(
    pool: options.PoolName = None,
    user: Annotated[
        str | None, typer.Option("--user", "-u", metavar="NAME", help="Whose jobs.")
    ] = None,
    state: Annotated[
        str,
        typer.Option(
            metavar="STATE",
            help="Or all, or one such as queued or failed.",
            autocompletion=lambda: ["active", "all", *get_args(State)],
        ),
    ] = "active",
    array: Annotated[str | None, typer.Option(metavar="ID", help="One array's jobs.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Of running and of queued jobs. 0 is all.")
    ] = 100,
    as_json: options.Json = False,
) -> None:
    """List the running jobs, then the waiting ones with their reasons."""
    array_id = options.read(amounts.ids, array, "--array")[0].number if array else None
    filters: dict[str, Any] = {"pool": pool, "owner": user, "array": array_id}
    client, left_out = Client(), 0
    found: dict[int, Job] = {}
    # Queued ones first, so that a job that starts in between is not missed.
    for each in ACTIVE if state == "active" else [state]:
        sort = {"queued": "turn", "running": "id"}.get(each)
        with options.errors_named_by_option():
            some = list(
                client.jobs(
                    limit=limit or None, state=each, sort=sort, brief=not as_json, **filters
                )
            )
        found |= {job["id"]: job for job in some}
        if limit and len(some) == limit:
            left_out += max(client.count(state=each, **filters) - limit, 0)
    jobs = sorted(found.values(), key=lambda job: state == "active" and job["state"] == "queued")
    if pool and not jobs:
        client.pool(pool)  # A misspelt pool should not pass for an idle one.

    if as_json:
        terminal.show_json(jobs)
    elif jobs:
        terminal.table([terminal.headings(*HEADINGS), *map(_row, jobs)], cut=(1, 7, 8))
    elif state == "active":
        terminal.note("Nothing is running or waiting. `--state all` lists jobs that have ended.")
    else:
        terminal.note("No job matches.")
    if left_out:
        terminal.note(f"And {left_out:,} more. `--limit 0` lists them all.")


def _row(job: Job) -> list[terminal.Part]:
    return [
        str(job["id"]),
        wording.name(job) or "-",
        wording.owner(job),
        job["pool"],
        wording.state(job),
        str(job["effective_priority"]),
        duration(wording.elapsed_s(job)),
        wording.size(job),
        _where_or_why(job),
    ]


def _where_or_why(job: Job) -> str:
    if job["state"] == "queued":
        reason = job["reason"]
        if reason and reason["code"] == "priority" and reason["blocked_by"]:
            count = reason["blocked_by_count"]
            ahead = f"job {reason['blocked_by'][0]}" if count == 1 else f"{count:,} jobs"
            return f"behind {ahead} of higher priority{wording.caveat(reason)}"
        return wording.reason(job)
    if job["state"] == "failed" and job["exit_code"]:
        return f"{wording.nodes(job)}, exit code {job['exit_code']}".removeprefix(", ")
    if may_be_found(job):
        return f"{wording.nodes(job)}, may yet be found".removeprefix(", ")
    return wording.nodes(job)
