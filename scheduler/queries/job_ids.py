"""The jobs that ids name where they are written as Slurm's commands write them."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from scheduler.models import Job, JobArray
from scheduler.sbatch.dependencies import JobId


def array_named(job_id: JobId) -> JobArray | None:
    if job_id.task is not None:
        return None
    which = {"pk" if job_id.is_array_id else "first_job": job_id.number}
    return JobArray.objects.filter(**which).first()


def jobs_named(ids: Collection[JobId]) -> QuerySet[Job]:
    return Job.objects.filter(condition(ids))


def condition(ids: Collection[JobId]) -> Q:
    """Return the condition for a job to be one of these, or in an array that one stands for."""
    firsts = JobArray.objects.filter(first_job__in=[e.number for e in ids if not e.is_array_id])
    array_of = dict(firsts.values_list("first_job", "pk"))
    jobs, arrays, tasks = [], [], dict[int, list[int]]()
    for number, index, is_array_id in ids:
        array = number if is_array_id else array_of.get(number)
        if array and index is not None:
            tasks.setdefault(array, []).append(index)
        elif array:
            arrays.append(array)
        elif index is None:
            jobs.append(number)
    of_tasks = (Q(array=array, array_index__in=indexes) for array, indexes in tasks.items())
    return Q(Q(pk__in=jobs), Q(array__in=arrays), *of_tasks, _connector=Q.OR)
