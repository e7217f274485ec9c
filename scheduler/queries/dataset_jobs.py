"""What the datasets app needs to know of jobs."""

from collections import Counter

from django.db.models import Count

from scheduler.models import Job, JobState

UNFINISHED = (JobState.QUEUED, JobState.RUNNING, JobState.LOST)
"""The states that may not be final. Naming them lets the query use an index."""


def unfinished_by_owner(dataset: str) -> Counter[int | None]:
    jobs = Job.objects.filter(state__in=UNFINISHED, final=False, dataset=dataset)
    return Counter(dict(jobs.order_by().values_list("owner").annotate(Count("pk"))))
