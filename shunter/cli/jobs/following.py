"""Follows a job to its final ending, through retries and outages."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing

from shunter.cli import terminal
from shunter.cli.jobs import wording
from shunter.cli.jobs.listener import Listener
from shunter.cli.jobs.outages import OutageReporter
from shunter.cli.jobs.output import Output
from shunter.client import Client
from shunter.client.shapes import Attempt, Job, is_final, may_be_found
from shunter.common.amounts import Id

EXIT_STATUSES = {
    "succeeded": 0,
    "timeout": 124,
    "lost": 125,
    "out_of_memory": 137,
    "cancelled": 143,
}
MIN_POLL_INTERVAL_S, MAX_POLL_INTERVAL_S = 0.1, 1.5
Sink = Callable[[Job, Attempt, bytes], None]


def follow(client: Client, job_id: int, sink: Sink) -> Job:
    """Pass the job's output to `sink` as it comes, and return the job once its ending is final."""
    offsets: Counter[int] = Counter()
    outages, delay_s = OutageReporter(), MIN_POLL_INTERVAL_S
    previous: Job | None = None
    sizes: dict[int, int] | None = None
    with closing(Listener(client, job_id)) as listener:
        while True:
            with outages.tolerate():
                if sizes is None:
                    # The state is read first: once it has ended, the stored output is complete.
                    job = client.job(job_id)
                    _report_change(previous, job)
                    previous, attempts = job, list(client.attempts(job_id))
                    sizes = {attempt["id"]: attempt["output_size"] for attempt in attempts}
                for attempt in attempts:
                    if sizes.get(key := attempt["id"], 0) > offsets[key]:
                        data, offsets[key] = client.log_from(job_id, key, offsets[key])
                        sink(job, attempt, data)
                        delay_s = MIN_POLL_INTERVAL_S
                if is_final(job):
                    return job
            if outages.cause:
                listener.close()  # What was missed must be read again, changed or not.
            sizes = listener.wait(delay_s := min(delay_s * 1.2, MAX_POLL_INTERVAL_S))


def stream(client: Client, job_id: int, output: Output) -> Job:
    """Follow a job, printing its output and then how it ended."""

    def write(job: Job, attempt: Attempt, data: bytes) -> None:
        output.write(data, attempt["id"], _heading(job, attempt))

    try:
        job = follow(client, job_id, write)
    finally:
        output.reset_terminal()
    terminal.note(
        terminal.Styled(f"Job {job_id} {wording.status_phrase(job)}.", wording.state(job).style)
    )
    return job


def wait_for(client: Client, submitted: Job, *, as_json: bool) -> int:
    """Stream a job, or an array's jobs in turn, and return the highest exit status."""
    output, array = Output(sys.stderr if as_json else sys.stdout), submitted["array_id"]
    try:
        jobs = [stream(client, job_id, output) for job_id in _ids_of(client, submitted)]
    except KeyboardInterrupt:
        terminal.note()
        terminal.note(f"It goes on. `shunter cancel {wording.submission_id(submitted)}` stops it.")
        raise
    if as_json:
        terminal.show_json(jobs if array else jobs[0])
    return max(map(exit_status, jobs))


def exit_status(job: Job) -> int:
    return EXIT_STATUSES.get(job["state"], job["exit_code"] or 1)


def jobs_of(client: Client, named: Id) -> list[Job]:
    """Return the job, or an array's jobs by index. A wrong id is an error."""
    if not named.is_array:
        return [client.job(named.number)]
    jobs = client.jobs(array=client.array(named.number)["id"], sort="id", brief=True)
    return sorted(jobs, key=lambda job: job["array_index"] or 0)


def _report_change(previous: Job | None, job: Job) -> None:
    """Tell the user of a new reason for waiting, of a loss that is not final, and of its end."""
    was_lost = previous is not None and may_be_found(previous)
    if may_be_found(job) and not was_lost:
        terminal.note(f"Job {job['id']} {wording.status_phrase(job)}. Still waiting for it.")
    elif was_lost and job["state"] == "running":
        terminal.note(f"Job {job['id']} was found, and is still running.")
    previous_reason = previous["reason"] if previous else None
    previous_code = previous_reason["code"] if previous_reason else None
    if job["reason"] and job["reason"]["code"] != previous_code:
        terminal.note(f"Job {job['id']} waits: {wording.reason(job)}.")


def _ids_of(client: Client, submitted: Job) -> list[int]:
    outages = OutageReporter()
    while submitted["array_id"]:
        with outages.tolerate():
            return [
                job["id"] for job in client.jobs(array=submitted["array_id"], sort="id", brief=True)
            ]
        time.sleep(MAX_POLL_INTERVAL_S)
    return [submitted["id"]]


def _heading(job: Job, attempt: Attempt) -> str:
    if attempt["try_number"] > 1:
        return f"try {attempt['try_number']} on {attempt['node']}"
    return attempt["node"] if len(job["placement"]) > 1 and job.get("launch") != "once" else ""
