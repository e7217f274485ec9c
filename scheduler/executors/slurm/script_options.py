"""Which of a script's own sbatch options go to Slurm with it."""

import math
from contextlib import suppress

from scheduler.executors.slurm.formats import sbatch
from scheduler.models import Job
from scheduler.queries import snapshots
from scheduler.sbatch import directives, values
from scheduler.sbatch.options import MAIL, MEMORY, ONLY_IN_SLURM, SIZES, Options
from scheduler.sbatch.request import DEFAULT_OUTPUT
from scheduler.sbatch.sizes import Shape, Sizes
from shunter.common import file_patterns

PASSED_ON = {
    *ONLY_IN_SLURM.values,
    *MAIL.values,
    "signal",
    "distribution",
    "open-mode",
    "wait-all-nodes",
}
"""None of these changes the request that was admitted."""
FROM_UNREAD_LINES = {
    *("account", "qos", "reservation", "licenses", "wckey", "mail-type", "mail-user", "signal"),
    *("nodelist", "exclude", "exclusive", "distribution", "hint"),
}
"""These reach Slurm even from a script whose lines the submitter did not ask to have read."""
FILES = ("output", "error", "input")


def options_for(job: Job) -> dict[str, object]:
    """Return the options for the job's size, nodes and files, and those that only Slurm knows."""
    written = job.sbatch or _unread_lines(job.command)
    passed_on = PASSED_ON if job.sbatch else FROM_UNREAD_LINES
    found: dict[str, object] = {o: value or True for o, value in written.items() if o in passed_on}
    found |= _sizes(job, written) | {"constraint": _constraint(job), "output": output_pattern(job)}
    found |= {name: _pattern(job, name) for name in FILES if name in (job.sbatch or {})}
    chosen = {"nodelist": job.nodelist, "exclude": job.exclude, "exclusive": job.exclusive}
    return found | {name: value for name, value in chosen.items() if value}


def output_pattern(job: Job) -> str:
    return _pattern(job, "output") or DEFAULT_OUTPUT


def _pattern(job: Job, option: str) -> str:
    """Fill in the array's part of a file's name, since to Slurm each task is a plain job."""
    pattern: str = (job.sbatch or {}).get(option, "")
    if not (job.array and job.array.first_job and job.array_index is not None):
        return pattern
    return file_patterns.expand_some(pattern, {"A": job.array.first_job, "a": job.array_index})


def _unread_lines(script: str) -> Options:
    with suppress(directives.BadLine):
        return directives.read(script).options
    return {}


def _sizes(job: Job, written: Options) -> dict[str, object]:
    """Return the size as it was written, unless the job has been given another."""
    [seen] = snapshots.of_jobs([job])
    if not job.sbatch:
        asked = written.get("ntasks-per-node", "")
        return sbatch.size_options(seen.request, int(asked[:9]) if asked.isdecimal() else 1)
    sizes = Sizes(written)
    shapes = [each for each in sizes.shapes(job.nodes) if each.nodes == job.nodes]
    admitted = Shape(job.nodes, job.cpus, job.gpus, job.memory_mb)
    if not any(each._replace(memory_mb=job.memory_mb) == admitted for each in shapes):
        tasks = math.ceil((sizes.task_count(job.nodes, job.gpus) or 1) / job.nodes)
        return sbatch.size_options(seen.request, tasks, sizes.gpu_type)
    found: dict[str, object] = {o: to or True for o, to in written.items() if o in SIZES.values}
    if sizes.wants_max_nodes:  # The most would be more than quotas have counted.
        found["nodes"] = job.nodes
    if admitted not in shapes and not sizes.wants_all_memory:
        found |= dict.fromkeys(MEMORY) | {"mem": job.memory_mb and f"{job.memory_mb}M"}
    return found


def _constraint(job: Job) -> str:
    """Return the job's labels, and any part of `--constraint` that labels cannot say."""
    written = (job.sbatch or {}).get("constraint", "")
    return "&".join([written] if values.has_choices(written) and not job.labels else job.labels)
