"""`shunter lease`, and `shunter lease acquire` for a lease that outlasts one command."""

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from core.words import duration
from shunter.cli import terminal
from shunter.cli.jobs import options, origin, scripts
from shunter.cli.jobs.nodes import names_in
from shunter.cli.leasing import variables
from shunter.cli.leasing.holder import LeaseHolder
from shunter.cli.leasing.parent import ParentProcess
from shunter.cli.leasing.renewal import Lease
from shunter.cli.leasing.tree import ProcessTree
from shunter.cli.step import CannotRun
from shunter.client import Client
from shunter.client.shapes import JobFields
from shunter.common import amounts
from shunter.errors import ShunterError

MaxWait = Annotated[str, typer.Option(metavar="TIME", help="Give up if it is not granted by then.")]
Exclusive = Annotated[bool, typer.Option("--exclusive", help="Take whole rigs.")]
Nodelist = Annotated[
    str | None,
    typer.Option("--nodelist", "-w", metavar="NODES", help="These rigs, or --nodes of them."),
]


def lease(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="COMMAND", help="What to run, here.")],
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    nodelist: Nodelist = None,
    exclusive: Exclusive = False,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    link: options.Link = None,
    meta: options.Meta = None,
    no_ci: options.NoCi = False,
    max_wait: MaxWait = "unlimited",
    grace: options.Grace = 10,
    as_json: options.Json = False,
) -> None:
    """Wait for a lease, run a command here while it is held, and give it back.

    The command finds its nodes in SHUNTER_NODELIST and SHUNTER_HOSTS.

    For a pipeline of several steps: `shunter lease acquire`, `renew`, `release`, `broken`, `ready`.
    """
    request = JobFields(name=scripts.name_of(words)) | _request(context.params)
    max_wait_s, command = _seconds(max_wait), runnable(words)

    holder = LeaseHolder(Client(), ParentProcess(), grace, max_wait_s)
    held, status = holder.request_lease(request, origin.from_ci({} if no_ci else os.environ)), 1
    try:
        holder.await_grant(held)
        status = run_under(holder, held, command, as_json=as_json)
    except ShunterError as error:
        terminal.print_error(error)
        status = error.exit_status
    finally:
        job = holder.release_lease(held, status)
    if as_json:
        terminal.show_json(job)
    raise typer.Exit(status)


def acquire(
    context: typer.Context,
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    nodelist: Nodelist = None,
    exclusive: Exclusive = False,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    link: options.Link = None,
    meta: options.Meta = None,
    no_ci: options.NoCi = False,
    max_wait: MaxWait = "unlimited",
    env_file: Annotated[
        typer.FileTextWrite | None,
        typer.Option(mode="a", lazy=False, help="Append NAME=VALUE lines here, as to $GITHUB_ENV."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Wait for a lease, and print its variables for a shell. Later steps renew and release it."""
    found = origin.from_ci({} if no_ci else os.environ)
    pipeline = (found.get("metadata") or {}).get("pipeline", "")
    request = JobFields(name=pipeline[:200]) | _request(context.params)
    max_wait_s = _seconds(max_wait)

    holder = LeaseHolder(Client(), ParentProcess(), max_wait_s=max_wait_s)
    held = holder.request_lease(request, found)
    try:
        holder.await_grant(held)
        pairs = variables.of(held.job).items()
        if env_file:
            env_file.writelines(f"{variable}={value}\n" for variable, value in pairs)
            env_file.flush()
        if as_json:
            terminal.show_json(held.job)
        elif not env_file:
            print("\n".join(f"export {variable}={shlex.quote(value)}" for variable, value in pairs))
        sys.stdout.flush()
    except (ShunterError, OSError) as error:
        holder.release_lease(held, 0)  # Nobody has learnt of it, so nobody else would.
        if isinstance(error, ShunterError):
            raise
        raise ShunterError(f"Cannot write the lease's variables: {error.strerror}.") from None
    if held.expiry.span_s < math.inf:
        terminal.note(
            f"Renew it within {duration(held.expiry.span_s)}, with `shunter lease renew`."
        )


def run_under(holder: LeaseHolder, held: Lease, command: list[str], *, as_json: bool) -> int:
    """Run the command while the lease is renewed, and return its exit status."""
    stdout = sys.stderr.fileno() if as_json else None
    return holder.supervise(held, ProcessTree(command, os.environ | variables.of(held.job), stdout))


def runnable(words: list[str]) -> list[str]:
    """Return the command to run. It is checked before the wait, which may take hours."""
    if shutil.which(words[0]):
        return words
    if len(words) == 1 and re.search(r"\s", words[0]):
        return [shutil.which("bash") or "sh", "-c", words[0]]
    raise CannotRun(f"Cannot run {words[0]}: it is not found, or not executable.")


def _request(given: Mapping[str, Any]) -> JobFields:
    """Turn the options that both commands have into fields."""
    same = ("pool", "name", "nodes", "nodelist", "cpus", "gpus", "priority")
    request = options.fields(
        **{name: given[name] for name in same},
        memory_mb=given["memory"],
        time_limit_s=given["time"],
        labels=list(given["labels"] or ()) or None,
        exclusive=given["exclusive"] or None,
    )
    if "nodelist" in request:
        request.setdefault("nodes", len(names_in(request["nodelist"])))
    return request | origin.typed(given["link"], given["meta"])


def _seconds(max_wait: str) -> float:
    return options.read(amounts.seconds, max_wait, "--max-wait") or math.inf
