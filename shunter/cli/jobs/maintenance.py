"""`shunter maintenance`."""

from datetime import datetime, timedelta
from typing import Annotated

import typer

from core.words import listed
from shunter.cli import terminal
from shunter.cli.jobs import executors, options
from shunter.client import Client
from shunter.client.shapes import MaintenanceWindow
from shunter.common import amounts
from shunter.errors import BadInput

HEADINGS = ("ID", "POOL", "NODES", "FROM", "UNTIL", "IN ITS WAY", "REASON")

maintenance = typer.Typer(
    name="maintenance",
    help="Announce, list and end maintenance windows.",
    no_args_is_help=True,
    add_completion=False,
)


@maintenance.command()
def add(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Anyone sees it.")],
    length: Annotated[str, typer.Option("--for", metavar="TIME", help="How long: 4h, 1-12:00:00.")],
    start: Annotated[
        str, typer.Option(metavar="WHEN", help="now+2h, 18:30, 2030-01-31T08:00.")
    ] = "now",
    pool: options.PoolName = None,
    nodes: Annotated[str, typer.Option(metavar="NODES", help="Only these, as g[1-4].")] = "",
    stop_jobs: Annotated[
        bool, typer.Option("--stop-jobs", help="Requeue the jobs that still run when it begins.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Keep a pool, or some of its nodes, free for a time."""
    starts_at = datetime.fromisoformat(options.read(amounts.moment, start, "--start"))
    if not (seconds := options.read(amounts.seconds, length, "--for")):
        raise BadInput("--for: A window must end.")
    try:
        ends_at = starts_at + timedelta(seconds=seconds)
    except OverflowError:
        raise BadInput("--for: That ends too late.") from None
    client = Client()
    with options.errors_named_by_option():
        window = client.announce_maintenance(
            executors.choose_pool(client, pool)["name"],
            *(starts_at.isoformat(), ends_at.isoformat(), reason),
            nodes=nodes,
            stop_jobs=stop_jobs,
        )
    if as_json:
        return terminal.show_json(window)
    span = f"from {_local(window['starts_at'])} until {_local(window['ends_at'])}"
    terminal.show(f"Window {window['id']} keeps {nodes or window['pool']} free {span}.")
    if in_its_way := [f"job {job_id}" for job_id in window["overlapping_jobs"]]:
        fate = "They will be stopped for it" if stop_jobs else "They will not be stopped"
        terminal.warn(f"In its way: {listed(in_its_way, max_items=20)}. {fate}.")
    return None


@maintenance.command("list")
def list_windows(pool: options.PoolName = None, as_json: options.Json = False) -> None:
    """List the windows that are not over."""
    client = Client()
    windows = list(client.maintenance_windows(pool=pool, over="false"))
    if pool and not windows:
        client.pool(pool)  # A mistyped pool should not pass for one without windows.
    if as_json:
        terminal.show_json(windows)
    elif windows:
        terminal.table([terminal.headings(*HEADINGS), *map(_row, windows)], cut=(2, 5, 6))
    else:
        terminal.note("No maintenance is planned.")


@maintenance.command()
def end(window: Annotated[int, typer.Argument(metavar="ID", min=1)]) -> None:
    """Call a window off, or end it now."""
    Client().end_maintenance(window)
    terminal.show(f"Window {window} is over.")


def _row(window: MaintenanceWindow) -> list[terminal.Part]:
    times = _local(window["starts_at"]), _local(window["ends_at"])
    jobs = ",".join(map(str, window["overlapping_jobs"])) or "-"
    where = window["pool"], window["nodes"] or "all"
    return [str(window["id"]), *where, *times, jobs, window["reason"]]


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
