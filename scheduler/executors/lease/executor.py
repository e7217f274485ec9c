from collections.abc import Collection, Set
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from core.batches import batches
from core.errors import Conflict
from core.services import pulses
from core.words import duration
from scheduler import executors
from scheduler.executors.placing import PlacingExecutor
from scheduler.models import Attempt, Cause, Job, JobState, Pool
from scheduler.models.pools import QUARANTINE
from scheduler.services import attempts, quarantine, rigs
from scheduler.services.lifecycle import Ending
from scheduler.services.locks import lock_pools, locked_job


class LeaseExecutor(PlacingExecutor):
    name = "lease"
    label = "Leases"
    summary = "it admits an outside holder, and runs nothing"
    settings = ("policy", "guard_s", "lease_ttl_s", *QUARANTINE, "reset_s")
    runs_commands = False
    is_renewed = True
    start_verb = "Granted"
    submit_label = "Ask for a lease"

    def pool_changed(self, pool: Pool, changed: Set[str]) -> None:
        if "lease_ttl_s" in changed:
            # Holders have not heard of the new lifetime, so each gets a whole one.
            pool.jobs.active().update(renewed_at=timezone.now())
        if "reset_s" in changed and not pool.reset_s:
            pool.nodes.update(resetting_until=None)

    def renew(self, job: Job) -> None:
        if not Job.objects.active().filter(pk=job.pk).update(renewed_at=timezone.now()):
            job.refresh_from_db()
            raise _already_ended(job)

    def finish(self, job: Job, *, by: User, exit_code: int) -> None:
        """Give the lease back. One that was never granted is cancelled."""
        state, now = JobState.FAILED if exit_code else JobState.SUCCEEDED, timezone.now()
        with locked_job(job) as job:
            if job.is_queued:
                attempts.end_at_once(
                    [job.pk], Ending(JobState.CANCELLED, Cause.RETURNED, now), by=by
                )
            elif job.is_running:
                attempts.end_at_once([job.pk], Ending(state, Cause.RETURNED, now, exit_code), by=by)
            elif (job.state, job.exit_code) != (state, exit_code) and job.started_at:
                raise _already_ended(job)

    def released(self, pool: Pool, job_ids: Collection[int]) -> None:
        if not (pool.reset_s or pool.quarantine):
            return
        parts = Attempt.objects.current().exclude(node=None)
        ended = [each for some in batches(job_ids) for each in parts.filter(job__in=some)]
        # Rigs are locked after their pool, so this need not wait for the commit, and no cycle
        # can give out a broken rig in between.
        quarantine.review_endings(pool, ended)
        rigs.begin_reset(pool, {each.node_id: each.node_name for each in ended if each.node_id})

    def expires_at(self, job: Job) -> datetime | None:
        """An outage of the server makes it later."""
        if job.is_active and job.renewed_at and job.pool.lease_ttl_s:
            return job.renewed_at + timedelta(seconds=job.pool.lease_ttl_s)
        return None

    def describe(self, job: Job, where: str, took: str, detail: str) -> str:
        if job.is_running:
            return f"The lease on {where} has been granted for {took}."
        return f"The lease was reclaimed{detail}." if job.state == JobState.LOST else ""

    def tick(self) -> None:
        """End the leases that were not renewed, or that are past their time limit."""
        now, pools = timezone.now(), Pool.objects.filter(executor=self.name)
        for ttl_s in set(pools.values_list("lease_ttl_s", flat=True)):
            if ttl_s and (cutoff := pulses.silence_cutoff(ttl_s)):
                detail = f"its holder did not renew it for {duration(ttl_s)}"
                alike = Job.objects.active().filter(pool__in=pools.filter(lease_ttl_s=ttl_s))
                ending = Ending(JobState.LOST, Cause.NOT_RENEWED, now, detail=detail)
                _reclaim(alike.filter(renewed_at__lt=cutoff), ending)
        limited = Job.objects.running().filter(pool__in=pools).exclude(time_limit_s=None)
        if overdue := [
            pk
            for pk, started_at, limit_s in limited.values_list("pk", "started_at", "time_limit_s")
            if started_at and limit_s and (now - started_at).total_seconds() >= limit_s
        ]:
            ending = Ending(JobState.TIMEOUT, Cause.TIME_LIMIT, now)
            _reclaim(Job.objects.running().filter(pk__in=overdue[:10_000]), ending)


def _reclaim(jobs: QuerySet[Job], ending: Ending) -> None:
    for pool_id in set(jobs.values_list("pool", flat=True)):
        with transaction.atomic():
            lock_pools(pool_id)
            # Renewing takes no pool lock, so each row is locked before it is judged.
            locked = jobs.filter(pool=pool_id).select_for_update(no_key=True, of=["self"])
            attempts.end_at_once(list(locked.values_list("pk", flat=True)), ending)


def _already_ended(job: Job) -> Conflict:
    why = f" ({job.detail})" if job.detail else ""
    return Conflict(f"Lease {job.pk} has already ended: {job.get_state_display().lower()}{why}.")


executors.register(LeaseExecutor())
