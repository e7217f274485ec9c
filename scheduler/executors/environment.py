"""The variables that tell a job of itself, wherever it runs."""

from datasets.models import Dataset
from scheduler.models import Job, Pool

DEFAULTS = {"PYTHONUNBUFFERED": "1"}
"""A job's `env` can replace these. What Python has buffered is lost when a job is stopped."""


def variables(job: Job, pool: Pool) -> dict[str, str]:
    values: dict[str, object] = {
        "SHUNTER_JOB_ID": job.pk,
        "SHUNTER_JOB_NAME": job.name,
        "SHUNTER_POOL": pool.name,
        "SHUNTER_NODES": job.nodes,
        "SHUNTER_CPUS": job.cpus,
        "SHUNTER_TRY": job.try_number,
        **(dataset.job_variables() if (dataset := _checked_dataset(job.dataset)) else {}),
    }
    if job.array_id:
        values |= {"SHUNTER_ARRAY_ID": job.array_id, "SHUNTER_ARRAY_INDEX": job.array_index}
    return {name: str(value) for name, value in values.items()}


def array_variables(job: Job) -> dict[str, str]:
    """Return the variables by which Slurm tells a task of its array."""
    if (array := job.array) is None:
        return {}
    values = {
        "JOB_ID": array.first_job,
        "TASK_ID": job.array_index,
        "TASK_COUNT": array.size,
        "TASK_MIN": array.min_index,
        "TASK_MAX": array.max_index,
        "TASK_STEP": array.index_step,
    }
    return {f"SLURM_ARRAY_{name}": str(value) for name, value in values.items()}


def _checked_dataset(name: str) -> Dataset | None:
    """Return the dataset, unless it has been deleted or replaced since the job was placed."""
    return (
        Dataset.objects.filter(name=name, passed=True).defer("contents").first() if name else None
    )
