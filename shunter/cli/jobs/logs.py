"""`shunter logs`."""

import json
import sys
from collections import defaultdict
from typing import Annotated

import typer

from shunter.cli import terminal
from shunter.cli.jobs import following, options
from shunter.cli.jobs.output import Output, OutputDecoder
from shunter.client import Client
from shunter.client.shapes import Attempt, Job


def logs(
    job: options.JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print a job's output."""
    job_id, client = options.job_id(job), Client()
    found = client.job(job_id)  # A wrong address or id is an error, not an outage to wait out.
    if follow and as_json:
        _follow_in_json(client, job_id)
    elif follow:
        following.stream(client, job_id, Output(sys.stdout))
    elif as_json:
        terminal.show_json({"id": job_id, "output": client.log(job_id).decode(errors="replace")})
    elif found["state"] == "queued" and found["try_number"] == 1:
        terminal.note(f"Job {job_id} has not started. `shunter logs -f {job_id}` waits for it.")
    else:
        output = Output(sys.stdout)
        output.write(client.log(job_id))
        output.reset_terminal()


def _follow_in_json(client: Client, job_id: int) -> None:
    decoders: defaultdict[int, OutputDecoder] = defaultdict(OutputDecoder)

    def write(_: Job, attempt: Attempt, data: bytes) -> None:
        where = {"id": job_id, "try_number": attempt["try_number"], "node": attempt["node"]}
        print(json.dumps(where | {"output": decoders[attempt["id"]].decode(data)}), flush=True)

    following.follow(client, job_id, write)
