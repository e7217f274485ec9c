"""`shunter events`."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

import typer

from shunter.cli import terminal
from shunter.cli.jobs import options
from shunter.client import Client
from shunter.client.shapes import ACTIVE, Event
from shunter.common import amounts
from shunter.errors import Refused

HEADINGS = ("TIME", "KIND", "JOB", "NODE", "POOL", "STATE", "CAUSE", "BY", "TEXT")


def events(
    job: Annotated[str | None, typer.Option(metavar="ID", help="One job's events.")] = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="One node's events.")] = None,
    pool: options.PoolName = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Such as started or ended.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="2h (ago), 18:30 or 2030-01-31T08:00.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="List at most this many. 0 is all.")
    ] = 1000,
    as_json: options.Json = False,
) -> None:
    """List what has happened to jobs and nodes, oldest first."""
    job_id = options.job_id(job) if job else None
    filters: dict[str, Any] = {"job": job_id, "node": node, "pool": pool, "kind": kind}
    filters["since"] = options.read(amounts.past_moment, since, "--since") if since else None
    client = Client()
    found = _fetch(client, limit, filters)
    # A mistyped job or pool should not pass for one without events.
    if job_id is not None and not found:
        client.job(job_id)
    if pool and not found:
        client.pool(pool)

    if as_json:
        terminal.show_json(found)
    elif found:
        terminal.table([terminal.headings(*HEADINGS), *map(_row, found)], cut=(3, 4, 8))
    else:
        terminal.note("No event matches.")
    if limit and len(found) == limit and (more := client.count_events(**filters) - limit) > 0:
        terminal.note(f"And {more:,} later ones. Give `--since`, or `--limit 0` to list them all.")


def _fetch(client: Client, limit: int, filters: dict[str, Any]) -> list[Event]:
    try:
        with options.errors_named_by_option():
            return list(client.events(limit=limit or None, **filters))
    except Refused as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            raise Refused(f"{client.url} is too old to list events.", refusal.status) from None
        raise


def _row(event: Event) -> list[terminal.Part]:
    at = datetime.fromisoformat(event["at"]).astimezone()
    cells = [event["kind"], event["job"], event["node"], event["pool"], _transition(event)]
    cells += [event["cause"], event["by"], event["text"]]
    return [f"{at:%Y-%m-%d %H:%M:%S}", *(str(cell or "-") for cell in cells)]


def _transition(event: Event) -> str:
    text = " -> ".join(filter(None, [event["from_state"], event["to_state"]]))
    has_stopped = event["to_state"] and event["to_state"] not in ACTIVE
    return f"{text} (not final)" if has_stopped and event["final"] is False else text
