"""The recorded queues, and a poll of them that runs no command."""

from pathlib import Path

from scheduler.executors.slurm import polling
from scheduler.executors.slurm.formats import hosts, layout, queue
from scheduler.executors.slurm.locks import locked_cluster
from scheduler.models import Cluster, Job
from scheduler.services import pools

DATA = Path(__file__).parents[2] / "data" / "slurm"
TOKEN = "9c41e"
VERSIONS = ("22.05", "26.05")


def text(version, command):
    found = (DATA / f"{version}-{command}.txt").read_bytes().decode()
    # squeue's columns after the name were not recorded.
    absent = len(queue.COLUMNS) - queue.COLUMNS.index("Name") - 1 if command == "squeue" else 0
    return found.replace(f"~r{TOKEN}~", f"~f{TOKEN}~N/A" * absent + f"~r{TOKEN}~")


def entries(version="22.05"):
    found = queue.read(text(version, "squeue"), TOKEN, max_tasks=10_000)
    return {entry.label: entry for entry in found}


def entry_with(label, **columns):
    """Reads a recorded job as if squeue had printed these columns. `_` stands for `-` too."""
    [row] = (r for r in layout.rows(text("26.05", "squeue"), queue.COLUMNS, TOKEN) if r[0] == label)
    names = (name.replace("-", "_") for name in queue.COLUMNS)
    printed = f"~f{TOKEN}~".join(map(columns.get, names, row)) + f"~r{TOKEN}~\n"
    return queue.read(printed, TOKEN, max_tasks=1)[0]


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
