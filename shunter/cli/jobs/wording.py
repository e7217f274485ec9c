"""The phrases in which commands describe jobs."""

import shlex
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from core.words import counted, duration, memory, signal_name
from shunter.cli.jobs import executors
from shunter.cli.jobs.options import flag
from shunter.cli.terminal import Styled
from shunter.client.shapes import Forecast, Job, JobFields, Reason, Why, may_be_found
from topology.fabric.hostlist import fold

COLOURS = {
    "queued": "yellow",
    "running": "blue",
    "succeeded": "green",
    "cancelled": "dim",
    "lost": "magenta",
}
LABELS = {"timeout": "timed out", "out_of_memory": "out of memory"}
SOON_S = 2


def state(job: Job) -> Styled:
    if executors.is_suspended(job) and not job["cancel_requested"]:
        return Styled("suspended", "yellow")
    is_stopping = job["state"] == "running" and job["cancel_requested"]
    label = "stopping" if is_stopping else LABELS.get(job["state"], job["state"])
    return Styled(label, COLOURS.get(job["state"], "red"))


def name(job: Job) -> str:
    return job["name"] + ("" if job["array_index"] is None else f"[{job['array_index']}]")


def submission_id(job: Job) -> str:
    """Return the id by which other commands name the whole submission: `7`, or `a3`."""
    return f"a{job['array_id']}" if job["array_id"] else str(job["id"])


def title(job: Job) -> str:
    known_as = [name(job), executors.external_name(job)]
    return f"Job {job['id']} ({', '.join(filter(None, known_as))})".removesuffix(" ()")


def owner(job: Job) -> str:
    return job["owner"] or executors.external_account(job) or "-"


def size(job: JobFields) -> str:
    parts = [counted(job["cpus"], "CPU")]
    parts += [memory(megabytes)] if (megabytes := job.get("memory_mb")) else []
    parts += [counted(job["gpus"], "GPU")] if job["gpus"] else []
    return f"{job['nodes']} x " * (job["nodes"] > 1) + ", ".join(parts)


def request(job: JobFields) -> str:
    limit = f", for up to {duration(seconds)}" if (seconds := job.get("time_limit_s")) else ""
    return f"{job['pool']} for {size(job)}{limit}"


def nodes(job: Job) -> str:
    names = list(dict.fromkeys(part["node"] for part in job["placement"]))
    # An outside system's placement may be a hostlist already.
    return ",".join(names) if any("[" in each for each in names) else fold(names)


def elapsed_s(job: Job) -> float:
    """Return how long the job has run or, if it never did, waited."""
    return seconds_between(job["started_at"] or job["submitted_at"], job["finished_at"])


def seconds_between(start: str | None, end: str | None) -> float:
    """Subtract two ISO 8601 times. None stands for now."""
    first, last = (datetime.fromisoformat(at) if at else datetime.now(UTC) for at in (start, end))
    return (last - first).total_seconds()


def reason(job: Job) -> str:
    if not (found := job["reason"]):
        return "the scheduler is about to consider it"
    return found["message"].rstrip(".") + caveat(found)


def reason_and_remedy(job: Job) -> str:
    remedy = job["reason"].get("remedy") if job["reason"] else None
    return f"{reason(job)}. {remedy or ''}".rstrip()


def caveat(reason: Reason) -> str:
    return " (blockers inferred)" if reason["figures"].get("inferred") else ""


def status_phrase(job: Job) -> str:
    """Describe a job that has left the queue, in words that follow "Job 7"."""
    took, where = duration(elapsed_s(job)), nodes(job)
    detail = f": {job['detail']}" if job["detail"] else ""
    match job["state"]:
        case "running" if job["cancel_requested"]:
            return "is being stopped"
        case "running" if executors.is_suspended(job):
            return f"is suspended on {where}"
        case "running":
            return f"has been running{f' on {where}' if where else ''} for {took}"
        case "failed" if job["signal"]:
            return f"was killed by {signal_name(job['signal'])} after {took}{detail}"
        case "failed" if job["exit_code"] is not None:
            return f"failed with exit code {job['exit_code']} after {took}{detail}"
        case "cancelled":
            return f"was cancelled after {'running' if job['started_at'] else 'waiting'} for {took}"
        case "timeout":
            return f"was stopped at its time limit, after {took}"
        case "out_of_memory":
            return f"was killed for its memory after {took}{detail}"
        case "lost" if may_be_found(job):
            return f"is lost for now, and may yet be found{detail}"
        case "lost":
            return f"is lost{detail}"
    return f"{job['state']} after {took}{detail}"


def forecast_sentence(forecast: Forecast) -> str:
    if not (start := forecast["expected_start"]):
        note = forecast["forecast_note"] or "it is still being worked out"
        return f"There is no expected start: {note.rstrip('.')}."
    source = forecast.get("estimated_by", "shunter").capitalize()
    opening = "It is expected to start" if source == "Shunter" else f"{source} expects it to start"
    if (ahead_s := seconds_between(None, start)) < SOON_S:
        return f"{opening} now."
    ahead = duration(ahead_s if ahead_s < 120 else round(ahead_s / 60) * 60)
    return f"{opening} in {ahead}, at {clock_time(start)}."


def likely_sentence(why: Why) -> str:
    if not (start := why.get("likely_start")):
        return f"It has no likely start yet: {note}." if (note := why.get("likely_note")) else ""
    early, late = map(clock_time, why["start_range"] or [start, start])
    between = f", between {early} and {late}" * (early != late)
    inferred = " That is inferred from Slurm's order." if why.get("likely_inferred") else ""
    return f"It is likely to start about {clock_time(start)}{between}.{inferred}"


def clock_time(moment: str) -> str:
    """Format a time to the minute in the local zone, with its day unless that is today."""
    local = datetime.fromisoformat(moment).astimezone()
    day = "" if local.date() == datetime.now().astimezone().date() else f" on {local:%a %-d %b}"
    return f"{local:%H:%M}{day}"


def as_options(change: Mapping[str, Any]) -> str:
    """Format API fields as the options that would set them."""
    return " ".join(f"{flag(field)} {_typed(field, value)}" for field, value in change.items())


def _typed(field: str, value: Any) -> str:
    if field == "memory_mb":
        return f"{value}M" if value % 1024 else f"{value // 1024}G"
    if field == "time_limit_s":
        parts = {"h": value // 3600, "m": value // 60 % 60, "s": value % 60}
        return "".join(f"{number}{unit}" for unit, number in parts.items() if number)
    return shlex.quote(str(value))
