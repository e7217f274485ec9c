import base64
import itertools
import logging
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from core.models import Pulse
from scheduler.models import Attempt, Job, Node, Share
from scheduler.services import cycles, membership, nodes, pools, submissions
from scheduler.services.job_spec import JobSpec
from tests.support.api import Api


def lease_pool(admin, name, hosts="n1", **size):
    pool = pools.create(by=admin, name=name, executor="lease", max_priority=20)
    nodes.add(by=admin, pool=pool, name=hosts, **size)
    return pool


def worker_pool(admin, name):
    return pools.create(by=admin, name=name, max_priority=20, trusted=True)


def queue(pool, by, waited=timedelta(), **fields):
    """Submit, without a cycle."""
    spec = JobSpec(pool=pool, **{"command": "true" if pool.kind.runs_commands else ""} | fields)
    return submissions.submit([spec], by=by, at=timezone.now() - waited)[0]


def submit(pool, by, **fields):
    job = queue(pool, by, **fields)
    cycles.run(pool.pk)
    return fresh(job)


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def listened(seconds):
    """The web server has been listening without a break for this long."""
    now = timezone.now()
    since = now - timedelta(seconds=seconds)
    Pulse.objects.update_or_create(name="web", defaults={"since": since, "last": now})


def silence(seconds, **which_nodes):
    """Nodes and lease holders were last heard this much earlier."""
    earlier = timedelta(seconds=seconds)
    Node.objects.filter(**which_nodes).update(last_seen_at=F("last_seen_at") - earlier)
    Job.objects.update(renewed_at=F("renewed_at") - earlier)


class FakeNode:
    """Speaks the node protocol over the API, and says what a test tells it to."""

    def __init__(self, pool, name, **hardware):
        self.hardware = {"cpus": 2, "memory_mb": 1024, "gpus": 0, "is_root": False} | hardware
        self.api = Api(membership.join(pool=pool, name=name, hardware=self.hardware))
        self.row = pool.nodes.get(name=name)
        self.sequence = itertools.count(1)
        self.sync()

    def send(self, *attempts, without="", **fields):
        report = {"run": "a", "sequence": next(self.sequence), "now": 1000.0, "listens": True}
        report |= {"hardware": self.hardware, "attempts": attempts, "fault": "", "runs_steps": True}
        report |= {"confinement": "affinity"} | fields
        return self.api.post("node/sync/", {k: v for k, v in report.items() if k != without})

    def sync(self, *attempts, **fields):
        response = self.send(*attempts, **fields)
        assert response.status_code == 200, response.content
        return response.json()["orders"]

    def runs(self, job, output=b"", offset=0):
        key = Attempt.objects.filter(job=job, node=self.row).last().key.hex
        encoded = base64.b64encode(output).decode()
        return {"id": key, "ending": None, "output_offset": offset, "output": encoded}

    def ended(self, job, outcome="succeeded", exit_code=0, output=b"", **fields):
        ending = {"outcome": outcome, "exit_code": exit_code, "signal": None, "detail": ""}
        return self.runs(job, output) | {"ending": ending | {"at": 1000.0} | fields}

    def start(self, job):
        self.sync()
        self.sync(self.runs(job))

    def fall_silent(self):
        listened(1000)
        silence(100, pk=self.row.pk)
        membership.mark_silent_nodes_down()


def warnings_in(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


def time_passes(**how_long):
    """Move all that has happened to jobs into the past."""
    earlier = timedelta(**how_long)
    for model, fields in {
        Job: ("submitted_at", "queued_since", "started_at", "finished_at"),
        Attempt: ("started_at", "ended_at"),
        Share: ("settled_at",),
    }.items():
        model.objects.update(**{name: F(name) - earlier for name in fields})


def assert_histories_are_whole():
    """Each job's moves form a chain that ends in its state, and only the last can be final."""
    for job in Job.objects.prefetch_related("events"):
        moves = [event for event in job.events.all() if event.to_state]
        assert [e.from_state for e in moves] == ["", *(e.to_state for e in moves[:-1])], job
        assert [e.final for e in moves] == [False] * (len(moves) - 1) + [job.final], job
        assert (moves[-1].to_state, moves[-1].try_number) == (job.state, job.try_number), job
        assert all(event.cause for event in moves if event.kind in ("ended", "requeued")), job
        assert bool(job.cause) != job.is_active, job
