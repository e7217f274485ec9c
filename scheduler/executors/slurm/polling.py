"""A worker's turn at a cluster: read its queue if that is due, then send Slurm any orders."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from scheduler.executors.slurm import (
    discovery,
    explain,
    follow,
    mirror,
    nodes,
    orders,
    output,
    profiles,
)
from scheduler.executors.slurm.commands import SlurmError
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.locks import ClusterLock, LockLost, locked_cluster
from scheduler.models import Cluster

log = logging.getLogger(__name__)

RECONFIGURE_AFTER = timedelta(minutes=10)


def poll_due_clusters() -> None:
    due = Cluster.objects.filter(due_at__lte=timezone.now()).exclude(pools=None)
    for cluster_id in list(due.values_list("pk", flat=True)):
        poll(cluster_id)


def poll(cluster_id: int) -> None:
    with locked_cluster(cluster_id) as lock:
        if lock is None:
            return
        try:
            if lock.cluster.due_at <= timezone.now():
                _read(lock)
            if not lock.cluster.error and orders.send(lock):
                lock.renew(due_at=timezone.now())
        except SlurmError as error:
            _fail(lock, str(error))
        except LockLost:
            raise
        except Exception as error:
            log.exception("%s: the poll failed", lock.cluster)
            _fail(lock, f"unexpected {type(error).__name__}; see the log")


def apply_listing(lock: ClusterLock, entries: list[Entry], hosts: list[Host]) -> None:
    """Bring the rows into line with what Slurm has just listed."""
    matcher = follow.SubmittedJobMatcher(lock.cluster, entries)
    # Before any job ends, so that whoever waits for the end has all of its output.
    output.collect(lock, matcher.with_output())
    with lock.writing() as pools:
        nodes.mirror(pools.values(), hosts)
        jobs = matcher.follow() | mirror.jobs(lock.cluster, pools.values(), matcher.others)
    explain.store(lock, jobs, hosts)
    profiles.attach(lock.cluster, jobs)
    lock.renew(seen_at=timezone.now(), error="")
    orders.stop_strays(lock, matcher.strays)


def _read(lock: ClusterLock) -> None:
    cluster, slurm = lock.cluster, lock.commands
    if not cluster.configured_at or timezone.now() - cluster.configured_at > RECONFIGURE_AFTER:
        discovery.configure(cluster, slurm.config())
    apply_listing(lock, slurm.queue(), slurm.hosts())
    _schedule_next(lock)


def _fail(lock: ClusterLock, error: str) -> None:
    """Record the error. The rows stay as they were last seen."""
    if error != lock.cluster.error:
        log.warning("%s: %s", lock.cluster, error)
    _schedule_next(lock, error=error)


def _schedule_next(lock: ClusterLock, **fields: object) -> None:
    lock.renew(due_at=timezone.now() + timedelta(seconds=settings.SHUNTER_SLURM_POLL_S), **fields)
