"""`shunter lease renew`, `release`, `broken` and `ready`: the later steps of a pipeline."""

import os
from typing import Annotated

import typer

from shunter.cli import terminal
from shunter.cli.jobs import nodes, options, wording
from shunter.cli.jobs.lease import run_under, runnable
from shunter.cli.leasing.holder import LOST, GaveUp, LeaseHolder
from shunter.cli.leasing.parent import ParentProcess
from shunter.client import Client
from shunter.errors import BadInput, Refused, ShunterError

LeaseId = Annotated[
    str | None, typer.Argument(metavar="ID", help="The lease, if not SHUNTER_LEASE_ID.")
]
Rigs = Annotated[
    str | None, typer.Option("--nodelist", "-w", metavar="NODES", help="Which of its rigs.")
]


def renew(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID -- COMMAND", help="The lease, if not SHUNTER_LEASE_ID."),
    ] = None,
    grace: options.Grace = 10,
    as_json: options.Json = False,
) -> None:
    """Renew a lease once, or for as long as a command runs. It is not given back."""
    words = list(words or [])
    job_id = _id(words.pop(0) if words and words[0].isdecimal() else None)
    command = runnable(words) if words else []
    holder = LeaseHolder(Client(), ParentProcess(), grace)
    held, status = holder.take_over(job_id), 0
    if command:
        holder.await_grant(held)
        status = run_under(holder, held, command, as_json=as_json)
    elif not as_json:
        terminal.note(f"Lease {job_id} is renewed.")
    if as_json:
        terminal.show_json(held.job)
    raise typer.Exit(status)


def release(
    lease: LeaseId = None,
    exit_code: Annotated[
        int, typer.Option(min=0, max=255, metavar="N", help="Other than 0 if the work failed.")
    ] = 0,
    as_json: options.Json = False,
) -> None:
    """Give a lease back. Exits with 125 if it had been lost, cancelled or timed out."""
    job_id = _id(lease)
    job = LeaseHolder(Client(), ParentProcess()).give_back(job_id, exit_code)
    if as_json:
        terminal.show_json(job)
    ending = f"Lease {job_id} {wording.status_phrase(job)}."
    if job["started_at"] and job["state"] not in ("succeeded", "failed"):
        raise GaveUp(ending, LOST)
    terminal.note(ending)


def broken(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What is wrong. Anyone sees it.")],
    lease: LeaseId = None,
    rigs: Rigs = None,
    as_json: options.Json = False,
) -> None:
    """Report a rig that a lease holds, or has just held, as broken. It is drained."""
    job_id, names, client = _id(lease), nodes.names_in(rigs) if rigs else [], Client()
    try:
        job = client.report_broken(job_id, reason, names)
    except Refused as refusal:
        if "nodes" in refusal.faults:
            raise ShunterError(f"--nodelist: {refusal.faults['nodes']}") from None
        raise
    if as_json:
        terminal.show_json(job)
    else:
        terminal.show(f"Drained {rigs or wording.nodes(job)}.")


def ready(lease: LeaseId = None, rigs: Rigs = None, as_json: options.Json = False) -> None:
    """Say that a lease's rigs have been reset, so that their next holders need not wait."""
    client = Client()
    if rigs and not (lease or os.environ.get("SHUNTER_LEASE_ID")):
        found = nodes.find(client, rigs, pool=None)
    else:
        job = client.job(_id(lease))
        if not job["finished_at"] or not job["placement"]:
            raise ShunterError(f"Lease {job['id']} has left no rig. Release it first.")
        found = nodes.find(client, rigs or wording.nodes(job), pool=job["pool"])
    nodes.act_on(found, client.report_ready, "Ready:", as_json=as_json)


def _id(given: str | None) -> int:
    if not (text := given or os.environ.get("SHUNTER_LEASE_ID")):
        raise BadInput("Give the lease's id, or set SHUNTER_LEASE_ID.")
    return options.job_id(text)
