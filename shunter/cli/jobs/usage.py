"""`shunter usage`."""

import sys
from enum import StrEnum
from http import HTTPStatus
from typing import Annotated

import typer
import tzlocal

from core import spreadsheets
from core.words import duration, rounded
from shunter.cli import terminal
from shunter.cli.jobs import options
from shunter.client import Client
from shunter.client.shapes import UsageRow
from shunter.common import amounts
from shunter.errors import Refused

HEADINGS = ("GPU-HOURS", "GPU USE", "CPU-HOURS", "CPU USE", "STARTS", "MEAN WAIT")
When = Annotated[
    str | None, typer.Option(metavar="WHEN", help="A whole day (2030-01-31), a time, or 7d (ago).")
]


class GroupBy(StrEnum):
    USER = "user"
    GROUP = "group"
    POOL = "pool"
    NODE = "node"
    DAY = "day"


def usage(
    since: When = None,
    until: When = None,
    pool: options.PoolName = None,
    group_by: Annotated[GroupBy, typer.Option("--group-by", "--by")] = GroupBy.USER,
    tz: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Days go by this, or else the local one.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the hours that jobs held and used, and their waits. By default, of the last 30 days."""
    period = {"since": _when(since, "--since"), "until": _when(until, "--until")}
    client = Client()
    try:
        with options.errors_named_by_option():
            report = client.usage(**period, pool=pool, group_by=group_by, tz=tz or _local_zone())
    except Refused as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            raise Refused(f"{client.url} is too old to report usage.", refusal.status) from None
        raise
    if as_json:
        terminal.show_json(report)
    elif as_csv:
        names = list(report["total"])
        rows = ([dict(row)[name] for name in names] for row in report["results"])
        sys.stdout.write(spreadsheets.as_csv([[group_by, *names[1:]], *rows]))
    else:
        lines = map(_line, [*report["results"], report["total"]])
        terminal.table([terminal.headings(group_by.upper(), *HEADINGS), *lines], cut=(0,))
    for note in report["notes"]:
        terminal.note(note)


def _when(text: str | None, flag: str) -> str | None:
    """A date goes as it is, since the server knows the zone that it is meant in."""
    if not text or (text[:4].isdecimal() and text[4:5] == "-"):
        return text
    return options.read(amounts.past_moment, text, flag)


def _local_zone() -> str:
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        raise typer.BadParameter(
            "The local zone has no name. Give one.", param_hint="--tz"
        ) from None


def _line(row: UsageRow) -> list[terminal.Part]:
    def share(used: float | None, measured: float) -> str:
        return "-" if used is None else f"{used / measured:.0%}"

    return [
        row["name"],
        *(rounded(row["gpu_hours"]), share(row["gpu_hours_used"], row["gpu_hours_measured"])),
        *(rounded(row["cpu_hours"]), share(row["cpu_hours_used"], row["cpu_hours_measured"])),
        f"{row['starts']:,}",
        "-" if row["mean_wait_s"] is None else duration(row["mean_wait_s"]),
    ]
