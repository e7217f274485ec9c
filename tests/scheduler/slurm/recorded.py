"""The recorded queues, and a poll of them that runs no command."""

from pathlib import Path

from scheduler.executors.slurm import polling
from scheduler.executors.slurm.formats import hosts, queue
from scheduler.executors.slurm.locks import locked_cluster
from scheduler.models import Cluster, Job
from scheduler.services import pools

DATA = Path(__file__).parents[2] / "data" / "slurm"
TOKEN = "9c41e"
VERSIONS = ("22.05", "26.05")


def text(version, command):
    return (DATA / f"{version}-{command}.txt").read_bytes().decode()


def entries(version="22.05"):
    found = queue.read(text(version, "squeue"), TOKEN, max_tasks=10_000)
    return {entry.label: entry for entry in found}


def nodes(version="22.05"):
    return hosts.read(text(version, "sinfo"), TOKEN)


def recorded_cluster(admin, **settings):
    cluster = Cluster.objects.create(name="lab")
    for name in ("main", "short", "gpu"):
        pools.create(by=admin, name=name, executor="slurm", **settings)
    return cluster


def poll(cluster, listed=None, version="22.05", sinfo=None):
    listed = entries(version) if listed is None else listed
    with locked_cluster(cluster.pk) as lock:
        polling.apply_listing(lock, list(listed.values()), sinfo or nodes(version))


def job(label):
    return Job.objects.filter(external__label=label).latest("pk")


def labels(job_ids):
    return [each.external.label for each in Job.objects.in_order_of(job_ids)]
