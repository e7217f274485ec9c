"""Records what the scheduler reports about its jobs. This app never reads jobs itself.

The locking rule, which keeps PostgreSQL free of deadlocks on runs:

- A scheduler transaction holds a pool's lock, so no two of them touch the same run. It may touch
  any number of that pool's runs, in any order.
- Any other writer never waits for one run while it holds another. A row that refers to a run
  counts too, since its foreign key locks the run. `services.locks.write_locked` does this.
- A run is locked before the rows that refer to it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F, Value
from django.db.models.functions import Coalesce

from core import sql
from core.batches import batches
from profiling.models import Arrival, PrivateCluster, ProfileRun, ProfileRunQuerySet
from profiling.series.completeness import RUNNING
from profiling.series.digests import window_of


class JobStart(NamedTuple):
    """A job that has started, with its request."""

    job: int
    name: str
    user: str
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int
    time_limit_s: int | None
    sluid: str


class Visibility(NamedTuple):
    """Who may see a run's name and user."""

    owner_id: int | None = None
    private: bool = False


def begin(
    starts: Iterable[JobStart],
    *,
    at: datetime,
    cluster: str = "",
    access: Mapping[int, Visibility] = {},
) -> None:
    """Create the runs of jobs that have started. A retried job's run is reopened."""
    cluster = cluster or settings.SHUNTER_CLUSTER
    request_fields = [name for name in JobStart._fields if name != "job"]
    ProfileRun.objects.bulk_create(
        (
            ProfileRun(
                cluster=cluster,
                outcome=RUNNING,
                started_at=at,
                **start._asdict(),
                **access.get(start.job, Visibility())._asdict(),
            )
            for start in starts
        ),
        update_conflicts=True,
        unique_fields=["job", "cluster"],
        update_fields=[*request_fields, "outcome", "started_at", "finished_at", "private"],
    )


def count_ended_tries(job_ids: Collection[int]) -> None:
    """Add each job's ended try to its run's earlier ones, before `begin` reopens the run."""
    ended = ProfileRun.objects.filter(cluster=settings.SHUNTER_CLUSTER).exclude(finished_at=None)
    for batch in batches(job_ids):
        columns = {
            run.pk: {
                "tries": run.tries + 1,
                "earlier_tries_s": run.earlier_tries_s
                + max((run.finished_at - run.started_at).total_seconds(), 0),
            }
            for run in ended.filter(job__in=batch).defer("signs")
            if run.finished_at
        }
        sql.update(ProfileRun, columns)


def record_states(states: Mapping[int, tuple[str, datetime | None]], *, cluster: str = "") -> None:
    """Store each job's state and `finished_at` on its run, if it has one. The keys are job ids.

    A job that is cancelled between two tries keeps the time at which its last try ended.
    """
    in_cluster = ProfileRun.objects.filter(cluster=cluster or settings.SHUNTER_CLUSTER)
    for job_ids in batches(states):
        runs = in_cluster.filter(job__in=job_ids)
        if len(job_ids) == 1:  # The common case, in one query.
            state, at = states[job_ids[0]]
            runs.update(**_state_columns(state, at, Coalesce("finished_at", Value(at))))
        else:
            stored = runs.values_list("pk", "job", "finished_at")
            sql.update(ProfileRun, {pk: _state_columns(*states[job], at) for pk, job, at in stored})


def _state_columns(state: str, finished_at: datetime | None, try_ended_at: Any) -> dict[str, Any]:
    kept = try_ended_at if state == "cancelled" else None
    return {"outcome": str(state), "finished_at": kept or finished_at}


@transaction.atomic(savepoint=False)
def discard(job_ids: Iterable[int]) -> None:
    """Delete the runs of jobs that went back to the queue without having run."""
    own_runs = ProfileRun.objects.filter(cluster=settings.SHUNTER_CLUSTER)
    for batch in batches(job_ids):
        # Locked first, because Django would delete the rows that refer to a run before the run.
        runs = own_runs.filter(job__in=batch).select_for_update()
        ProfileRun.objects.filter(pk__in=list(runs.values_list("pk", flat=True))).delete()


def with_other_outcome(
    clusters: Collection[str], outcomes: Mapping[int, str]
) -> Iterator[tuple[int, int]]:
    """Yield the run id and job number of each Slurm run whose outcome is not the given one."""
    for chunk in batches(outcomes):
        found = ProfileRun.objects.filter(cluster__in=clusters, job__in=chunk)
        stored = found.values_list("pk", "job", "outcome")
        yield from ((pk, job) for pk, job, outcome in stored if outcome != outcomes[job])


@transaction.atomic
def update_and_resummarise(run_id: int, **facts: Any) -> None:
    """Update a run and have it summarised again, since waste is measured against the request."""
    run = ProfileRun.objects.filter(pk=run_id)
    run.update(revision=F("revision") + 1, **facts)
    if last_sample := run.values_list("last_sample", flat=True).first():
        Arrival.objects.create(run_id=run_id, start=window_of(last_sample))


def update(runs: ProfileRunQuerySet, **facts: Any) -> None:
    """Update columns that no summary depends on."""
    runs.update(**facts)


def set_cluster_privacy(cluster: str, *, private: bool) -> None:
    """Set whether a cluster's runs are private while they are not matched to a job."""
    # These runs belong to no pool, so the cluster's row is what makes two callers take turns.
    if private:
        _, has_changed = PrivateCluster.objects.get_or_create(name=cluster)
    else:
        has_changed = PrivateCluster.objects.filter(name=cluster).delete()[0] > 0
    if has_changed:
        ProfileRun.objects.filter(cluster=cluster, scheduled_as=None).update(private=private)
