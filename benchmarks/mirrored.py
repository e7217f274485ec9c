"""A discovered cluster, in the SQLite database that Django has been set up with."""

import subprocess
import time
from typing import Any, NamedTuple
from unittest.mock import patch

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from scheduler.executors.slurm import clusters, discovery, polling
from scheduler.executors.slurm.commands import Commands
from scheduler.models import Cluster, ExternalJob, Job, Pool, Reason


class Poll(NamedTuple):
    took_s: float
    squeue_s: float
    written: int
    sinfo_s: float


class Mirrored:
    def __init__(self, conf: str) -> None:
        call_command("migrate", verbosity=0)
        self.conf, self.rewritten = conf, set[int]()
        self._count_rewrites()
        discovery.discover(clusters.discover(by=User.objects.create_superuser("admin"), conf=conf))

    def poll(self) -> Poll:
        """A worker's whole turn."""
        Cluster.objects.update(due_at=timezone.now())
        self.rewritten.clear()
        real, took = subprocess.run, {}

        def timed(command: list[str], **options: Any) -> Any:
            began = time.perf_counter()
            done = real(command, **options)
            took[command[0]] = time.perf_counter() - began
            return done

        with patch.object(subprocess, "run", timed):
            began = time.perf_counter()
            polling.poll_due_clusters()
            whole = time.perf_counter() - began
        assert not Cluster.objects.get().error
        return Poll(whole, took["squeue"], len(self.rewritten), took["sinfo"])

    def forget(self) -> None:
        Job.objects.all().delete()
        Reason.objects.all().delete()

    def cancel_the_first(self) -> None:
        first = Job.objects.in_line().in_queue_order(Pool.objects.get(name="main"))[0]
        Commands(self.conf).run(["scancel", first.external.label])

    def explained(self) -> int:
        return Job.objects.queued().exclude(reason=None).count()

    def _count_rewrites(self) -> None:
        """A trigger sees every UPDATE of a job's rows, even one that changes nothing."""
        connection.connection.create_function("rewritten", 1, self.rewritten.add)
        with connection.cursor() as cursor:
            for model in (Job, ExternalJob):
                table, key = model._meta.db_table, model._meta.pk.column
                cursor.execute(
                    f"CREATE TEMP TRIGGER on_{table} AFTER UPDATE ON {table} "
                    f"BEGIN SELECT rewritten(new.{key}); END"
                )
