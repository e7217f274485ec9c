"""`shunter resubmit` and `shunter wait`."""

import math
import sys
import time
from typing import Annotated

import typer

from core.words import counted
from shunter.cli import terminal
from shunter.cli.jobs import following, options, wording
from shunter.client import Client
from shunter.client.shapes import Job
from shunter.common import amounts
from shunter.common.uploads import reuse_warning
from shunter.errors import BadInput, ShunterError


class StillGoing(ShunterError):
    exit_status = following.EXIT_STATUSES["timeout"]


def resubmit(
    job: Annotated[str, typer.Argument(metavar="ID", help="A job, or a3 for array 3's failures.")],
    advised: Annotated[bool, typer.Option("--advised", help="As its profile advises.")] = False,
    dependants: Annotated[
        bool, typer.Option("--dependants", help="Jobs that wait for it wait for the new one.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Run a job again. Of an array, run again those that did not succeed."""
    wanted, *others = options.read(amounts.ids, job)
    if others or (wanted.is_array and advised):
        raise BadInput("Name one job, or one array without --advised.")
    client = Client()
    if wanted.is_array:
        before = client.array(wanted.number)["states"]
        array = client.resubmit_array(wanted.number)
        count = sum(
            n for state, n in before.items() if state not in ("queued", "running", "succeeded")
        )
        _warn_of_upload(next(client.jobs(limit=1, array=wanted.number, brief=True)))
        said = f"Array a{wanted.number} runs {counted(count, 'job')} again."
        terminal.show_json(array) if as_json else terminal.show(said)
        return
    new = client.resubmit(wanted.number, advised=advised, dependants=dependants)
    _warn_of_upload(new)
    said = f"Submitted job {new['id']} to {new['pool']}." if sys.stdout.isatty() else str(new["id"])
    terminal.show_json(new) if as_json else terminal.show(said)


def _warn_of_upload(job: Job) -> None:
    if name := job.get("upload"):
        terminal.warn(reuse_warning(name))


def wait(
    ids: options.Ids,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="Give up after 90s, 1h30m.")] = "",
    as_json: options.Json = False,
) -> None:
    """Wait for jobs and arrays to end, and exit with the highest of their statuses."""
    limit_s = options.read(amounts.seconds, timeout, "--timeout") if timeout else None
    wanted, client = options.read(amounts.ids, " ".join(ids)), Client()
    deadline, ended = time.monotonic() + (limit_s or math.inf), list[Job]()
    for each in wanted:
        for job in following.jobs_of(client, each):
            ended.append(_ending(client, job, deadline))
            if not as_json and (ended[-1]["state"] != "succeeded" or not each.is_array):
                terminal.note(f"{wording.title(job)} {wording.status_phrase(ended[-1])}.")
    if as_json:
        terminal.show_json(ended)
    raise typer.Exit(max(map(following.exit_status, ended), default=0))


def _ending(client: Client, job: Job, deadline: float) -> Job:
    """Return how the job ended or, if its array has run it again, how that rerun did."""
    try:
        while True:
            job = job if job.get("final") else client.wait(job["id"], deadline - time.monotonic())
            if not ((rerun := job.get("rerun")) and job["array_index"] is not None):
                return job
            job = client.job(rerun)
    except TimeoutError:
        raise StillGoing(f"Job {job['id']} has not ended in time. It goes on.") from None
