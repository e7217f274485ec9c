"""`shunter lease`."""

import json
import math
import os
import re
import shutil
import sys
from typing import Annotated

import typer

from shunter.cli import terminal
from shunter.cli.jobs import options, scripts, wording
from shunter.cli.leasing.holder import LeaseHolder
from shunter.cli.leasing.parent import ParentProcess
from shunter.cli.leasing.tree import ProcessTree
from shunter.cli.step import CannotRun
from shunter.client import Client
from shunter.client.shapes import Job, JobFields
from shunter.common import amounts
from shunter.errors import ShunterError


def lease(
    words: Annotated[list[str], typer.Argument(metavar="COMMAND", help="What to run, here.")],
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    max_wait: Annotated[
        str, typer.Option(metavar="TIME", help="Give up if it is not granted by then.")
    ] = "unlimited",
    grace: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="From SIGTERM to SIGKILL.")
    ] = 10,
    as_json: options.Json = False,
) -> None:
    """Wait for a lease, run a command here while it is held, and give it back.

    The command finds its nodes in SHUNTER_NODELIST and SHUNTER_HOSTS.
    """
    request = JobFields(name=scripts.name_of(words)) | options.fields(
        pool=pool,
        name=name,
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
    )
    max_wait_s = options.read(amounts.seconds, max_wait, "--max-wait") or math.inf
    command, client = _runnable(words), Client()

    holder = LeaseHolder(client, ParentProcess(), grace, max_wait_s)
    held, status = holder.request_lease(request), 1
    try:
        holder.await_grant(held)
        stdout = sys.stderr.fileno() if as_json else None
        status = holder.supervise(
            held, ProcessTree(command, os.environ | _lease_variables(held.job), stdout)
        )
    except ShunterError as error:
        terminal.print_error(error)
        status = error.exit_status
    finally:
        job = holder.release_lease(held, status)
    if as_json:
        terminal.show_json(job)
    raise typer.Exit(status)


def _runnable(words: list[str]) -> list[str]:
    """Return the command to run. It is checked before the wait, which may take hours."""
    if shutil.which(words[0]):
        return words
    if len(words) == 1 and re.search(r"\s", words[0]):
        return [shutil.which("bash") or "sh", "-c", words[0]]
    raise CannotRun(f"Cannot run {words[0]}: it is not found, or not executable.")


def _lease_variables(job: Job) -> dict[str, str]:
    placement = job["placement"]
    variables = {
        "SHUNTER_JOB_ID": job["id"],
        "SHUNTER_JOB_NAME": job["name"],
        "SHUNTER_POOL": job["pool"],
        "SHUNTER_NODE": placement[0]["node"],
        "SHUNTER_NODES": len(placement),
        "SHUNTER_NODELIST": wording.nodes(job),
        "SHUNTER_HOSTS": " ".join(part["node"] for part in placement),
        "SHUNTER_CPUS": job["cpus"],
        "SHUNTER_PLACEMENT": json.dumps(placement),
    }
    if job["gpus"] and len(placement) == 1:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, placement[0]["gpus"]))
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return {name: str(value) for name, value in variables.items()}
