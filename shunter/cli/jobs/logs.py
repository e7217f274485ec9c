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
from shunter.common import amounts
from shunter.errors import BadInput


def logs(
    job: Annotated[str, typer.Argument(metavar="ID", help="A job, or a3 for array 3.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print a job's output, or that of each job of an array."""
    named, *others = options.read(amounts.ids, job)
    if others:
        raise BadInput("Name one job, or one array.")
    client, output = Client(), Output(sys.stdout)
    jobs = following.jobs_of(client, named)  # A wrong address is an error, not an outage.
    if as_json and not follow:
        found = [
            {"id": j["id"], "output": client.log(j["id"]).decode(errors="replace")} for j in jobs
        ]
        terminal.show_json(found if named.is_array else found[0])
        return
    for each in jobs:
        has_started = each["started_at"] or each["try_number"] > 1
        if named.is_array and not as_json and (follow or has_started):
            output.write(b"", heading=f"index {each['array_index']}, job {each['id']}")
        if as_json:
            _follow_in_json(client, each["id"])
        elif follow:
            following.stream(client, each["id"], output)
        elif has_started:
            output.write(client.log(each["id"]), each["id"])
    output.reset_terminal()
    if not follow and (
        waiting := [j for j in jobs if j["state"] == "queued" and j["try_number"] == 1]
    ):
        who = f"{len(waiting):,} of its jobs have" if named.is_array else f"Job {named.number} has"
        terminal.note(f"{who} not started. `shunter logs -f {job}` waits for that.")


def _follow_in_json(client: Client, job_id: int) -> None:
    decoders: defaultdict[int, OutputDecoder] = defaultdict(OutputDecoder)

    def write(_: Job, attempt: Attempt, data: bytes) -> None:
        where = {"id": job_id, "try_number": attempt["try_number"], "node": attempt["node"]}
        print(json.dumps(where | {"output": decoders[attempt["id"]].decode(data)}), flush=True)

    following.follow(client, job_id, write)
