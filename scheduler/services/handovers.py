"""A job's passage from Shunter's queue to Slurm's. The caller holds the pool's lock.

Its attempt records how far it has got: `assigned` by a cycle, `sent` just before sbatch runs,
and `received` once Slurm is known to have it. Only an assigned one can be taken back.
"""

from collections.abc import Collection, Mapping

from core.batches import batches
from scheduler import engine
from scheduler.executors.slurm.formats.reasons import NAME
from scheduler.models import Attempt, Delivery, ExternalJob, Job, Pool
from scheduler.services import clusters, reasons

BEING_HANDED_OVER = engine.Reason(NAME, "handover", "it is being handed to Slurm", in_line=True)


def begin(pool: Pool, tries: Mapping[int, int]) -> None:
    """For the jobs that a cycle has admitted, in its order."""
    assert pool.cluster_id
    ExternalJob.objects.bulk_create(
        ExternalJob(job_id=n, cluster_id=pool.cluster_id) for n in tries
    )
    Attempt.objects.bulk_create(
        Attempt(job_id=job_id, try_number=number, external=True) for job_id, number in tries.items()
    )
    explain(pool, tries.keys(), BEING_HANDED_OVER)
    clusters.wake(pool.cluster_id)


def take_back(job: Job) -> bool:
    """Returns whether the job is now Shunter's alone."""
    if not job.external_job:
        return True
    if not job.attempts.open().filter(delivery=Delivery.ASSIGNED).delete()[0]:
        return False
    ExternalJob.objects.filter(job=job).delete()
    return True


def explain(pool: Pool, job_ids: Collection[int], reason: engine.Reason) -> None:
    [reason_id] = reasons.ReasonRows(pool, {0: reason}).save().values()
    for some in batches(job_ids):
        Job.objects.queued().filter(pk__in=some).update(reason=reason_id)


def waiting(pool: Pool) -> list[int]:
    """The jobs that fill the pool's window. One that Slurm has set aside is in nobody's way."""
    ours = Job.objects.filter(pool=pool, external__mirrored=False)
    return list(ours.in_line().order_by("pk").values_list("pk", flat=True))
