"""Carrying out a cycle's preemptions, within its commit.

A job that preempts stays queued, with a promise of its place. Each later cycle keeps that place
for it, until the victims have gone and it starts.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from core import sql
from core.batches import batches
from core.words import duration, listed
from scheduler import engine
from scheduler.models import Attempt, Cause, EventKind, Job, Pool
from scheduler.queries.valid_starts import valid_starts
from scheduler.services import attempts, changes, events


def let_lapse(pool: Pool, promised: Collection[int], decisions: engine.Decisions) -> None:
    """Take back the promises that the cycle could not keep, as when their node has gone down."""
    if lapsed := sorted(set(promised) - decisions.promises.keys() - decisions.starts.keys()):
        sql.update_all(Job, lapsed, promise=None)
        changes.record_jobs(pool.pk, lapsed)


def begin(
    pool: Pool,
    snapshot: engine.Snapshot,
    queue: Mapping[int, engine.Job],
    decisions: engine.Decisions,
    late: changes.Changes,
) -> None:
    """Store the new promises and stop their victims, unless any of them has changed meanwhile.

    It is all or none, since one job's victim may leave the room that another is promised.
    """
    new = {pk: each for pk, each in decisions.promises.items() if each != queue[pk].promise}
    if not new:
        return
    places = {pk: each.placements for pk, each in new.items()}
    valid = valid_starts(pool, snapshot, queue, places, late.job_ids, late.node_names)
    if len(valid) < len(new) or not late.job_ids.isdisjoint(decisions.victims):
        changes.request_cycle(pool.pk)
        return
    sql.update(Job, {pk: {"promise": each._asdict()} for pk, each in new.items()})
    changes.record_jobs(pool.pk, list(new))

    victims_of: defaultdict[int, list[int]] = defaultdict(list)
    for victim, job_id in decisions.victims.items():
        victims_of[job_id].append(victim)
    for job_id, victims in victims_of.items():
        _record(pool, queue[job_id], victims)
    attempts.stop(pool, decisions.victims, Cause.PREEMPTED)


def _record(pool: Pool, job: engine.Job, victim_ids: list[int]) -> None:
    for some in batches(victim_ids):
        Attempt.objects.open().current().filter(job__in=some).update(preempted_for=job.id)
    rows = Job.objects.only("pool", "try_number", "priority").in_bulk([job.id, *victim_ids])
    names = listed([f"job {pk}" for pk in victim_ids], max_items=10)
    events.record([rows.pop(job.id)], EventKind.PREEMPTING, f"Preempting {names}")
    for victim in rows.values():
        why = f"has priority {job.priority} against its {victim.priority}"
        why = why if job.priority > victim.priority else "is within its quota, and this one is not"
        grace = duration(pool.preempt_grace_s)
        text = f"Preempted for job {job.id}, which {why}. It has {grace} to save its work"
        events.record([victim], EventKind.STOPPING, text, cause=Cause.PREEMPTED)
