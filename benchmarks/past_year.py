"""A year of ended jobs and their usage, in the database that Django is set up with."""

import random
import time
from datetime import timedelta
from uuid import uuid4

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

from core import sql
from core.batches import batches
from scheduler.models import Attempt, Job
from scheduler.services import accounting, pools

USERS, GROUPS, POOLS, NODES = 200, 20, 4, 500
MAX_RUN_S = 2 * 86_400


def fill(count: int, password: str) -> float:
    """Return how many jobs a second had their usage stored, as after an upgrade."""
    call_command("migrate", verbosity=0)
    admin, hashed = User.objects.create_superuser("admin"), make_password(password)
    users = [User.objects.create(username=f"user{n}", password=hashed).pk for n in range(USERS)]
    for n in range(GROUPS):
        Group.objects.create(name=f"group{n}").user_set.set(users[n::GROUPS])
    pool_ids = [pools.create(by=admin, name=f"p{n}", executor="lease").pk for n in range(POOLS)]

    rng, first = random.Random(0), timezone.now() - timedelta(days=364)
    gap = (timedelta(days=363) - timedelta(seconds=MAX_RUN_S)) / count
    for numbers in batches(range(count)):
        jobs, parts = [], []
        for n in numbers:
            start, node = first + n * gap, rng.randrange(NODES)
            end = start + timedelta(seconds=min(rng.lognormvariate(7, 1.5), MAX_RUN_S))
            jobs.append(
                {"pool_id": pool_ids[node % POOLS], "owner_id": rng.choice(users)}
                | {"cpus": 1 + n % 64, "gpus": n % 3, "submitted_at": start - 100 * gap}
                | {"started_at": start, "finished_at": end, "state": "succeeded"}
                | {"final": True, "usage_pending": True}
            )
            parts.append({"node_name": f"n{node}", "started_at": start, "ended_at": end})
        with transaction.atomic():
            ids = zip(sql.insert(Job, jobs), parts, strict=True)
            rows = [
                part | {"job_id": pk, "key": uuid4(), "outcome": "succeeded"} for pk, part in ids
            ]
            sql.insert_without_ids(Attempt, rows)

    _analyze()
    began = time.perf_counter()
    while Job.objects.filter(usage_pending=True).exists():
        accounting.store_due()
    took_s = time.perf_counter() - began
    _analyze()
    return count / took_s


def _analyze() -> None:
    """PostgreSQL would have done so by itself in that year."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
