from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from profiling.models import ProfileRun
from scheduler.models import Job

SUBMITTED, STARTED = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)


@contextmanager
def as_of(*migrations):
    """Yields the models of the time. What is stored meanwhile is then migrated."""
    (executor := MigrationExecutor(connection)).migrate(migrations)
    try:
        yield executor.loader.project_state(list(migrations)).apps
    finally:
        (executor := MigrationExecutor(connection)).migrate(executor.loader.graph.leaf_nodes())


@pytest.mark.django_db(transaction=True)
def test_jobs_and_profiles_from_before_retries_and_private_pools_open_whole(owner):
    with as_of(("scheduler", "0003_job_dataset"), ("profiling", "0001_initial")) as old:
        pool = old.get_model("scheduler.Pool").objects.create(name="old")
        job = pool.jobs.create(
            owner_id=owner.pk, state="running", submitted_at=SUBMITTED, started_at=STARTED
        )
        job.attempts.create(node=pool.nodes.create(name="n1"), node_name="n1")
        for cluster in ("shunter", "elsewhere"):
            runs = old.get_model("profiling.ProfileRun").objects
            runs.create(cluster=cluster, job=job.pk, user="owner", started_at=STARTED)
    job = Job.objects.get()
    assert (job.queued_since, [each.started_at for each in job.placement]) == (SUBMITTED, [STARTED])
    owners = dict(ProfileRun.objects.values_list("cluster", "owner"))
    assert owners == {"shunter": owner.pk, "elsewhere": None}
