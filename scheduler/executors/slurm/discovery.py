"""Finding out what a cluster has, and making a pool of each of its partitions."""

import re
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from core.errors import REFUSALS, error_message
from core.services.runs import RunFailed
from core.words import counted, exact_duration
from scheduler.executors.slurm import clusters, profiles
from scheduler.executors.slurm.commands import Commands, SlurmError
from scheduler.executors.slurm.formats.config import Config
from scheduler.models import Cluster, Discovery, Pool
from scheduler.services import changes, pools
from scheduler.services.locks import lock_pools
from scheduler.services.profiles import follow_privacy
from shunter.common.unix_accounts import own_account
from topology import services as topologies
from topology.fabric import files
from topology.fabric.hostlist import fold
from topology.fabric.split import MAX_TREE_WIDTH
from topology.models import Topology

MIN_JOB_AGE_S = 60


def discover(run: Discovery) -> dict[str, Any]:
    """Make a pool of each partition that has none. Existing pools keep their settings."""
    if run.by is None:
        raise RunFailed("Whoever asked for it has been deleted.")
    slurm = Commands(run.conf)
    try:
        config, partitions, hosts = slurm.config(), slurm.partitions(), slurm.hosts()
    except SlurmError as error:
        raise RunFailed(f"Slurm cannot be read: {error}.") from None
    notes = _notes(config)
    nodes = list(dict.fromkeys(host.name for host in hosts))
    topology = _topology(slurm, config, nodes, run.by, notes)
    with transaction.atomic():
        same = Cluster.objects.filter(Q(conf=run.conf) | Q(name=config.name[:64]))
        cluster = same.filter(conf=run.conf).first() or same.first() or Cluster()
        cluster.conf, cluster.due_at = run.conf, timezone.now()
        cluster.save(update_fields=["conf", "due_at"] if cluster.pk else None)
        try:
            configure(cluster, config)
        except SlurmError as error:
            raise RunFailed(f"It cannot be added: {error}.") from None
        found = [_pool(cluster, name, topology, run) for name in partitions]
        clusters.wake(cluster.pk)
    result: dict[str, Any] = {"cluster": cluster.name, "version": cluster.version, "notes": notes}
    result |= {"pools": [pool.name for pool in found], "topology": topology and topology.name}
    return {"result": result | {"nodes": len(nodes)}}


@transaction.atomic
def configure(cluster: Cluster, config: Config) -> None:
    """Store what Slurm says of itself, before any job is mirrored that it would hide."""
    if Cluster.objects.filter(name=config.name[:64]).exclude(pk=cluster.pk).exists():
        raise SlurmError(f"another slurm.conf already stands for the cluster {config.name}")
    begins_to_hide = config.hides_jobs and not cluster.hides_jobs
    fields = {"name": config.name[:64], "version": config.version[:32]}
    fields["profile_database"] = config.profile_database[:64]
    stored = {**fields, "hides_jobs": config.hides_jobs, "configured_at": timezone.now()}
    stored["min_job_age_s"] = config.min_job_age_s
    stored |= {"has_accounting": config.has_accounting, "accounts_gpus": config.accounts_gpus}
    Cluster.objects.filter(pk=cluster.pk).update(**stored)
    cluster.refresh_from_db(fields=list(stored))
    lock_pools(*cluster.pools.values_list("pk", flat=True))
    for pool in cluster.pools.filter(private=False) if begins_to_hide else ():
        pool.private = True
        pool.save(update_fields=["private"])
        follow_privacy(pool)
        changes.record_settings(pool.pk)
    profiles.protect_unmatched(cluster)


def _pool(cluster: Cluster, partition: str, topology: Topology | None, run: Discovery) -> Pool:
    assert run.by
    if pool := cluster.pools.filter(partition=partition).first():
        return pool
    names = map(_as_name, [partition, f"{cluster}-{partition}"])
    if not (name := next((n for n in names if not Pool.objects.filter(name=n).exists()), None)):
        raise RunFailed(f"The names for a pool of the partition {partition} are both taken.")
    return pools.create(
        by=run.by,
        name=name,
        executor="slurm",
        cluster=cluster,
        partition=partition,
        topology=topology,
        read_only=run.read_only,
    )


def _topology(
    slurm: Commands, config: Config, nodes: Sequence[str], by: User, notes: list[str]
) -> Topology | None:
    try:
        if "Name=" not in (text := slurm.topology()):
            return None
        if config.route_part:
            notes.append("It routes by partition (RoutePart), which its route check leaves out.")
        return _import(config, text, _whole_cluster(text, nodes), by)
    except (SlurmError, *REFUSALS) as error:
        notes.append(f"Its topology was left out. {error_message(error)}")
        return None


def _import(config: Config, text: str, nodes: str, by: User) -> Topology:
    """Import the topology, unless it is known. A revision's verdict is that of its first check."""
    name = _as_name(f"slurm-{config.name}")
    check = {
        "slurm_version": config.version[:30],
        "tree_width": min(config.tree_width, MAX_TREE_WIDTH),
        "route_tree": config.route_tree,
    }
    if known := Topology.objects.filter(name=name).first():
        last = known.latest()
        checked_with = last.checks.order_by("pk").values(*check).first() or check
        if (last.text, last.nodes, checked_with) == (text, nodes, check):
            return known
    return topologies.import_file(by=by, name=name, text=text, nodes=nodes, check=check).topology


def _whole_cluster(text: str, nodes: Sequence[str]) -> str:
    """Return all nodes as a hostlist, if the topology lacks some. sinfo may hide cloud nodes."""
    placed = files.read(text, limit=settings.SHUNTER_MAX_HOSTLIST).nodes()
    return fold(sorted({*placed, *nodes})) if set(nodes).difference(placed) else ""


def _notes(config: Config) -> list[str]:
    notes, account = [], own_account().pw_name
    if config.hides_jobs:
        notes.append("Its PrivateData hides jobs, so its pools are private.")
    if config.hides_jobs and account not in ("root", config.slurm_user):
        notes.append(f"Unless {account} is one of Slurm's operators, only its own jobs are listed.")
    if config.has_accounting and (days := settings.SHUNTER_SLURM_HISTORY_DAYS):
        notes.append(f"The jobs of its last {counted(days, 'day')} are being read from sacct.")
    if not config.has_accounting and 0 < config.min_job_age_s < MIN_JOB_AGE_S:
        age = exact_duration(config.min_job_age_s)
        notes.append(f"Its MinJobAge is {age}, so a job's end may be missed, and shown as lost.")
    return notes


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text).lstrip("_.-")[:64] or "slurm"
