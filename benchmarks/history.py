"""A year of finished jobs before a long queue, in the PostgreSQL that Django is set up with."""

from collections.abc import Mapping

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.db.models import Model

from benchmarks.busy_pool import USERS, BusyPool
from profiling.models import ProfileRun
from scheduler.models import Attempt, Event, Job
from scheduler.services import pools

NODES = 500


def fill(finished: int, queued: int, password: str) -> None:
    """Each finished job has an attempt, three events and a profile run."""
    call_command("migrate", verbosity=0)
    _run(f"SELECT setval(pg_get_serial_sequence('scheduler_job', 'id'), {finished})")
    busy = BusyPool.create(queued, NODES)
    pools.change(busy.pool, by=busy.admin, policy="strict")
    User.objects.update(password=make_password(password))

    at = f"now() - ({finished} - n) * interval '365 days' / {finished} - interval '2 hours'"
    start, end = f"{at} + interval '1 min'", f"{at} + interval '1 hour'"
    owner, name = f"{busy.users[0].pk} + n % {USERS}", "'train-' || n % 5000"
    state = "CASE WHEN n % 10 = 0 THEN 'failed' ELSE 'succeeded' END"
    told = {"owner_id": owner, "name": name, "started_at": start, "finished_at": end}
    told |= {"cpus": "1 + n % 64", "memory_mb": "4096", "time_limit_s": "7200"}
    job = {
        "id": "n",
        "pool_id": str(busy.pool.pk),
        "state": state,
        "final": "true",
        "effective_priority": "n % 10",
    }
    _insert(Job, finished, told | job | {"submitted_at": at, "queued_since": at})
    attempt = {"job_id": "n", "key": "gen_random_uuid()", "node_name": "'cpu1'", "outcome": state}
    _insert(Attempt, finished, attempt | {"started_at": start, "ended_at": end})
    for kind, when in (("submitted", at), ("started", start), ("ended", end)):
        _insert(
            Event,
            finished,
            {"job_id": "n", "pool_id": str(busy.pool.pk), "kind": f"'{kind}'", "at": when},
        )
    run = {"job": "n", "cluster": "'shunter'", "user": f"'user' || n % {USERS}", "outcome": state}
    for figure in ("cpu_efficiency", "memory_efficiency", "idle_cpu_hours", "cpu_time_s"):
        run[figure] = "random()"
    _insert(ProfileRun, finished, told | run)
    busy.cycle()
    _run("VACUUM ANALYZE")


def multiply_queue(times: int) -> None:
    """Copy each queued job's row, a little later each time, until there are so many of it."""
    columns = [str(field.column) for field in Job._meta.concrete_fields if not field.primary_key]
    later = {name: f"{name} + n * interval '1 ms'" for name in ("submitted_at", "queued_since")}
    quote = connection.ops.quote_name
    _run(
        f"INSERT INTO scheduler_job ({', '.join(map(quote, columns))}) "
        f"SELECT {', '.join(later.get(name) or quote(name) for name in columns)} "
        f"FROM scheduler_job, generate_series(1, {times - 1}) AS n WHERE state = 'queued'"
    )
    _run("VACUUM ANALYZE")


def _insert(model: type[Model], count: int, given: Mapping[str, str]) -> None:
    """`given` has SQL in terms of n. The other columns get their defaults."""
    blank, quote = model(), connection.schema_editor().quote_value
    values = {
        str(field.column): str(quote(field.get_db_prep_save(value, connection)))
        for field in model._meta.concrete_fields
        if (value := getattr(blank, field.attname)) is not None
    } | dict(given)
    columns = ", ".join(map(connection.ops.quote_name, values))
    _run(
        f"INSERT INTO {model._meta.db_table} ({columns}) "
        f"SELECT {', '.join(values.values())} FROM generate_series(1, {count}) AS n"
    )


def _run(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
