"""The base of the executors that hand jobs to an outside system, which places them.

A job's attempt records how far the hand-over has got: `assigned` by a cycle, `sent` just before
the system is called, and `received` once the system is known to have it. Only an assigned one
can be taken back. Callers hold the pool's lock.
"""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet

from core.batches import batches
from scheduler import engine
from scheduler.engine.policies import HandoverChain
from scheduler.executors.protocol import Executor, Starts
from scheduler.models import Attempt, DispatchState, ExternalJob, Job, Pool
from scheduler.services import changes, reasons


class ExternalExecutor(Executor):
    """A subclass submits the assigned jobs, follows them, and mirrors the system's others."""

    places_jobs = False

    def chain(self, pool: Pool, site_plugins: Sequence[engine.Plugin]) -> HandoverChain:
        # A job that the system has set aside is in nobody's way, so it leaves the window.
        handed_over = Job.objects.filter(pool=pool, external__mirrored=False).in_line()
        waiting = list(handed_over.order_by("pk").values_list("pk", flat=True))
        window = 0 if pool.read_only else pool.max_pending
        return HandoverChain(self.system, window, waiting, site_plugins)

    def holders(self, pool: Pool) -> QuerySet[Attempt]:
        handed_over = Attempt.objects.open().filter(external=True, job__external__refused=False)
        return handed_over.filter(job__pool=pool)

    def start(self, pool: Pool, starts: Starts, now: datetime) -> None:
        assert pool.cluster_id
        tries = {
            job_id: try_number
            for some in batches(starts)
            for job_id, try_number in Job.objects.filter(pk__in=some).values_list(
                "pk", "try_number"
            )
        }
        ExternalJob.objects.bulk_create(
            ExternalJob(job_id=job_id, cluster_id=pool.cluster_id) for job_id in starts
        )
        Attempt.objects.bulk_create(
            Attempt(job_id=job_id, try_number=tries[job_id], external=True) for job_id in starts
        )
        message = f"it is being handed to {self.system}"
        reasons.assign(pool, starts, engine.Reason(self.system, "handover", message, in_line=True))
        self.notify(pool, starts)

    def take_back(self, job: Job) -> bool:
        if not job.external_job:
            return True
        if not job.attempts.open().filter(delivery=DispatchState.ASSIGNED).delete()[0]:
            return False
        ExternalJob.objects.filter(job=job).delete()
        changes.record_jobs(job.pool_id, [job.pk])
        return True
