from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from profiling.models import ProfileRun
from scheduler.models import Attempt, Event, Job, Share
from tests.scheduler.builders import assert_histories_are_whole

SUBMITTED, STARTED = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)


@contextmanager
def as_of(*migrations):
    """Yields the models of the time. What is stored meanwhile is then migrated."""
    executor = MigrationExecutor(connection)
    executor.loader = MigrationLoader(connection, replace_migrations=False)
    executor.migrate(migrations)
    try:
        yield executor.loader.project_state(list(migrations)).apps
    finally:
        (executor := MigrationExecutor(connection)).migrate(executor.loader.graph.leaf_nodes())


def schema():
    """Each table's columns, indexes and constraints, less the names that Django makes up."""
    look, found = connection.introspection, {}
    with connection.cursor() as cursor:
        for table in look.table_names():
            columns = look.get_table_description(cursor, table)
            rules = look.get_constraints(cursor, table).values()
            found[table] = (
                sorted((each.name, each.type_code, each.null_ok) for each in columns),
                sorted(
                    repr(each | {"columns": sorted(each["columns"], key=str)}) for each in rules
                ),
            )
    return found


@pytest.mark.django_db(transaction=True)
def test_jobs_and_profiles_from_before_retries_and_private_pools_open_whole(owner):
    squashed = schema()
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
    assert job.usage_pending
    assert schema() == squashed


@pytest.mark.django_db(transaction=True)
def test_the_first_releases_jobs_and_events_get_their_causes_and_states(owner):
    def history(job, *events):
        for kind, text in (("submitted", "Submitted to old"), ("started", "Started"), *events):
            job.events.create(kind=kind, text=text)

    now = timezone.now()
    ran = {"started_at": now - timedelta(hours=1), "finished_at": now, "owner_id": owner.pk}
    with as_of(("scheduler", "0009_wakeups")) as old:
        pool = old.get_model("scheduler.Pool").objects.create(name="old", fair_share=True)
        pool.shares.create(user_id=owner.pk, settled=3 * 3600)
        node = pool.nodes.create(name="n1")
        node.events.create(kind="node_down")
        here = {"node": node, "node_name": "n1", "ended_at": now}

        retried = pool.jobs.create(state="succeeded", exit_code=0, try_number=2, retries=1, **ran)
        retried.attempts.create(outcome="failed", exit_code=3, superseded=True, stop=True, **here)
        retried.attempts.create(outcome="succeeded", exit_code=0, try_number=2, **here)
        again = ("requeued", "Queued for try 2 of 2"), ("held", "Held"), ("started", "Started")
        history(retried, ("ended", "Failed with exit code 3"), *again, ("ended", "Succeeded"))

        silent = {"detail": "its node n1 was silent for 1 min"}
        lost = pool.jobs.create(state="lost", **silent, **ran)
        lost.attempts.create(outcome="lost", presumed_lost=True, **silent, **here)
        history(lost, ("ended", "Lost"))

        stopping = pool.jobs.create(
            state="running", cancel_requested=True, **ran | {"finished_at": None}
        )
        stopping.attempts.create(node=node, node_name="n1", stop=True)
        history(stopping, ("stopping", "Told to stop"))

    assert list(Job.objects.order_by("pk").values_list("final", "cause")) == [
        *((True, "exited"), (False, "node_silent"), (False, ""))
    ]
    assert list(Attempt.objects.values_list("stop_cause", "cause")) == [
        *(("", "exited"), ("", "exited"), ("", "node_silent"), ("cancelled", ""))
    ]
    assert_histories_are_whole()
    assert set(Event.objects.values_list("pool", flat=True)) == {pool.pk}
    # The lost job's hour will be charged when its ending is final.
    assert Share.objects.get().settled == pytest.approx(2 * 3600, rel=0.01)
