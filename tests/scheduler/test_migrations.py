from datetime import UTC, datetime

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from scheduler.models import Job

SUBMITTED, STARTED = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)


@pytest.mark.django_db(transaction=True)
def test_jobs_from_before_retries_keep_their_age_and_their_start(owner):
    old, executor = [("scheduler", "0003_job_dataset")], MigrationExecutor(connection)
    executor.migrate(old)
    try:
        models = executor.loader.project_state(old).apps.all_models["scheduler"]
        pool = models["pool"].objects.create(name="old")
        job = models["job"].objects.create(
            pool=pool,
            owner_id=owner.pk,
            state="running",
            submitted_at=SUBMITTED,
            started_at=STARTED,
        )
        job.attempts.create(node=pool.nodes.create(name="n1"), node_name="n1")
    finally:
        (executor := MigrationExecutor(connection)).migrate(executor.loader.graph.leaf_nodes())
    job = Job.objects.get()
    assert (job.queued_since, [each.started_at for each in job.placement]) == (SUBMITTED, [STARTED])
