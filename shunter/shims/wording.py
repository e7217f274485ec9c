"""A job's state, reason, times and sizes, written as Slurm writes them."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from shunter.cli.jobs import wording
from shunter.client.shapes import Job, may_be_found
from shunter.errors import ShunterError

STATES = {
    "queued": "PENDING",
    "running": "RUNNING",
    "succeeded": "COMPLETED",
    "failed": "FAILED",
    "cancelled": "CANCELLED",
    "timeout": "TIMEOUT",
    "out_of_memory": "OUT_OF_MEMORY",
    "lost": "NODE_FAIL",
}
CODES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETING": "CG",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "NODE_FAIL": "NF",
    # No job is ever in these, but tools ask for them.
    "CONFIGURING": "CF",
    "SUSPENDED": "S",
    "PREEMPTED": "PR",
    "REQUEUED": "RQ",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "STOPPED": "ST",
    "RESIZING": "RS",
    "REVOKED": "RV",
    "SPECIAL_EXIT": "SE",
    "REQUEUE_HOLD": "RH",
    "REQUEUE_FED": "RF",
    "SIGNALING": "SI",
}
REASONS = {
    **dict.fromkeys(["resources", "topology", "preempting", "resetting"], "Resources"),
    **dict.fromkeys(["priority", "turn", "reservation", "window"], "Priority"),
    **dict.fromkeys(["unavailable", "maintenance"], "ReqNodeNotAvail"),
    "held": "JobHeldUser",
    "never_fits": "BadConstraints",
    "not_before": "BeginTime",
    "dependency_never": "DependencyNeverSatisfied",
    "array": "JobArrayTaskLimit",
}
ENDINGS = {"failed": "NonZeroExitCode", "timeout": "TimeLimit", "out_of_memory": "OutOfMemory"}


def state(job: Job) -> str:
    """A job that may yet be found counts as running, so that no tool acts on its loss."""
    if job["state"] == "running" and job["cancel_requested"]:
        return "COMPLETING"
    return "RUNNING" if may_be_found(job) else STATES[job["state"]]


def states_named(words: Iterable[str]) -> set[str]:
    found, by_code = set(), {code: name for name, code in CODES.items()}
    for word in map(str.upper, words):
        if word != "ALL" and word not in CODES and word not in by_code:
            raise ShunterError(f"Invalid job state specified: {word.lower()}")
        found |= set(CODES) if word == "ALL" else {by_code.get(word, word)}
    return found


def reason(job: Job) -> str:
    if job["reason"] and job["state"] == "queued":
        return REASONS.get(code := job["reason"]["code"]) or code.title().replace("_", "")
    return ENDINGS.get(job["state"], "None")


def explanation(job: Job) -> str:
    """Return Shunter's own words for why the job waits, or for how it ended."""
    return wording.reason_and_remedy(job) if job["state"] == "queued" else job["detail"] or ""


def array_job_id(job: Job) -> int:
    return job.get("array_job_id") or job["id"]


def full_id(job: Job) -> str:
    return (
        f"{array_job_id(job)}_{job['array_index']}" if job.get("array_job_id") else str(job["id"])
    )


def name(job: Job) -> str:
    return job["name"] or "sbatch"


def option(job: Job, name: str, default: str = "(null)") -> str:
    return (job.get("sbatch") or {}).get(name) or default


def node_list(job: Job) -> str:
    return "" if job["state"] == "queued" else wording.nodes(job)


def total_cpus(job: Job) -> int:
    return job["cpus"] * job["nodes"]


def exit_code(job: Job) -> str:
    return f"0:{job['signal']}" if job["signal"] else f"{job['exit_code'] or 0}:0"


def resources(job: Job) -> str:
    found = [f"cpu={total_cpus(job)}"]
    found += [f"mem={memory(mb * job['nodes'])}"] if (mb := job["memory_mb"]) else []
    found += [f"node={job['nodes']}"]
    return ",".join(found + [f"gres/gpu={job['gpus'] * job['nodes']}"] * bool(job["gpus"]))


def memory(megabytes: int | None) -> str:
    if not megabytes:
        return "0"
    return f"{megabytes}M" if megabytes % 1024 else f"{megabytes >> 10}G"


def run_time_s(job: Job) -> int:
    return int(wording.elapsed_s(job)) if job["started_at"] and job["state"] != "queued" else 0


def end_time(job: Job) -> str | None:
    """Return when it ended or, while it runs, when it must."""
    if job["state"] == "running" and job["started_at"] and job["time_limit_s"]:
        limit = timedelta(seconds=job["time_limit_s"])
        return (datetime.fromisoformat(job["started_at"]) + limit).isoformat()
    return job["finished_at"]


def moment(at: str | None, unknown: str = "Unknown") -> str:
    return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%dT%H:%M:%S}" if at else unknown


def duration(seconds: float | None, *, is_short: bool = False) -> str:
    """Write `1-02:03:04` or `02:03:04`. The short form drops what is zero before the minutes."""
    if seconds is None:
        return "UNLIMITED"
    days, rest = divmod(max(int(seconds), 0), 86_400)
    hours, minutes, left = rest // 3600, rest // 60 % 60, rest % 60
    if days or not is_short:
        return f"{days}-" * bool(days) + f"{hours:02}:{minutes:02}:{left:02}"
    return f"{hours}:{minutes:02}:{left:02}" if hours else f"{minutes}:{left:02}"
