"""`shunter shell` and `shunter attach`."""

import os
import sys
from typing import Annotated

import typer

from shunter.cli import terminal
from shunter.cli.jobs import executors, job_context, options, sessions
from shunter.client import Client
from shunter.client.shapes import JobFields
from shunter.common import amounts, process_limits

Command = Annotated[
    list[str] | None, typer.Argument(metavar="[COMMAND]", help="In place of your shell.")
]


def shell(
    command: Command = None,
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    reconnect: Annotated[
        str, typer.Option(metavar="TIME", help="The job ends if this command is gone for so long.")
    ] = f"{sessions.RECONNECT_S}s",
) -> None:
    """Get a terminal in a new job, which ends with the shell.

    It has this folder and environment, if the nodes share this machine's files.
    """
    given = options.fields(
        name=name or "interactive",
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
    )
    reconnect_s = (
        options.read(amounts.seconds, reconnect, "--reconnect") or sessions.MAX_RECONNECT_S
    )
    client = Client()
    exports = ["ALL"] if client.address.shares_files else list({"TERM"} & os.environ.keys())
    job = given | JobFields(
        workdir=job_context.folder(),
        env=job_context.environment(exports, token=client.address.token),
        umask=process_limits.current_umask(),
        rlimits=job_context.limits(),
    )
    if not client.address.shares_files:
        job = job_context.without_this_machine(job)
    session = sessions.Session(client, terminal.note, reconnect_s)
    with options.errors_named_by_option():
        chosen = executors.choose_pool(client, pool)
        status = session.run(chosen, job, command or [], has_terminal=sys.stdin.isatty())
    raise typer.Exit(status)


def attach(job: options.JobId, command: Command = None, node: options.NodeOfJob = "") -> None:
    """Open a terminal in a running job of yours. The job goes on when you leave."""
    client, job_id = Client(), options.job_id(job)
    with options.errors_named_by_option():
        status = sessions.attach(
            client, job_id, command or [], node, has_terminal=sys.stdin.isatty()
        )
    raise typer.Exit(status)
