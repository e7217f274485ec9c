"""Works out which jobs a new one waits for, where it names them as Slurm's `--dependency` does."""

from collections.abc import Collection, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from core import sql
from core.errors import ItemErrors
from scheduler.models import Job, Outcome
from scheduler.queries import job_ids
from scheduler.sbatch.dependencies import OUTCOMES, SAME_INDEX, Dependency, JobId
from scheduler.sbatch.options import BadValue
from scheduler.services.array_indexes import Indexes


def fields(dependency: Dependency, *, is_array: bool) -> dict[str, Any]:
    """Return the fields of a spec for the dependency."""
    conditions, same_index, same_name = [], [], False
    for kind, job_id in dependency.terms:
        if job_id is None:
            same_name = True
        elif kind == SAME_INDEX and is_array and (array := job_ids.array_named(job_id)):
            same_index.append(array.pk)
        else:
            conditions.append({"outcome": OUTCOMES[kind], "jobs": _jobs_named(job_id)})
    found = {
        "after": [job_id for each in conditions for job_id in each["jobs"]],
        "after_same_index": same_index,
        "after_same_name": same_name,
    }
    outcomes = {each["outcome"] for each in conditions}
    outcomes |= {Outcome.SUCCESS.value} if same_index else set()
    outcomes |= {Outcome.ANY.value} if same_name else set()
    # `after` would need each of an array's jobs to fail.
    one_may_fail = any(
        each["outcome"] == "failure" and len(each["jobs"]) > 1 for each in conditions
    )
    if dependency.needs_all and len(outcomes) <= 1 and not ("start" in outcomes or one_may_fail):
        return found | {"after_outcome": next(iter(outcomes), Outcome.SUCCESS.value)}
    return found | {
        "conditions": {"need": "all" if dependency.needs_all else "any", "of": conditions}
    }


def lock_names(owner: User, submitted: int) -> None:
    """Have the owner's submissions that wait for their namesakes take turns, to see each other."""
    if submitted > 1:
        raise ValidationError("Submit a job that waits for its namesakes by itself, not in a list.")
    User.objects.select_for_update(no_key=True).get(pk=owner.pk)


def add_same_name(job: Job) -> None:
    """Have a draft wait for its owner's jobs of the same name that have no final ending."""
    namesakes = Job.objects.filter(owner=job.owner, name=job.name)
    unfinished = namesakes.active() | namesakes.provisionally_lost()
    if not (job.after or job.conditions):
        job.after_outcome = Outcome.ANY
    _apply(job, _with(job, list(unfinished.values_list("pk", flat=True)), Outcome.ANY))


def add_same_index(
    place: int, first: Job, arrays: Collection[int], indexes: Indexes | None
) -> list[sql.Row]:
    """Have each job of a new array wait for the one with its index in each of those arrays.

    The first job is changed, and the columns of the others are returned.
    """
    if indexes is None:
        raise ItemErrors({place: {"after_same_index": "Only an array has indexes. Give `array`."}})
    awaited: dict[int, list[int]] = {index: [] for index in indexes.numbers}
    for array in arrays:
        theirs = dict(Job.objects.filter(array=array).values_list("array_index", "pk"))
        if lacking := awaited.keys() - theirs.keys():
            why = f"Array {array} has no job with the index {min(lacking)}."
            raise ItemErrors({place: {"after_same_index": why}})
        for index, ids in awaited.items():
            ids.append(theirs[index])
    own, *others = (_with(first, ids, Outcome.SUCCESS) for ids in awaited.values())
    _apply(first, own)
    return [*others]


def _jobs_named(job_id: JobId) -> list[int]:
    if not (ids := list(job_ids.jobs_named([job_id]).order_by("pk").values_list("pk", flat=True))):
        raise BadValue("dependency", f"There is no job {job_id}.")
    return ids


def _with(job: Job, more: Sequence[int], outcome: Outcome) -> dict[str, Any]:
    """Return the job's dependency, with one more condition."""
    conditions = job.conditions
    if not conditions and job.after and job.after_outcome != outcome:
        each_by_itself = [{"outcome": job.after_outcome, "jobs": [n]} for n in job.after]
        conditions = {"need": "all", "of": each_by_itself}
    if conditions:
        added = {"outcome": outcome.value, "jobs": list(more)}
        conditions = conditions | {"of": [*conditions["of"], added]}
    return {"after": sorted({*job.after, *more}), "conditions": conditions}


def _apply(job: Job, columns: dict[str, Any]) -> None:
    job.after, job.conditions = columns["after"], columns["conditions"]
