"""A worker's turn at a cluster: read its queue if that is due, then send Slurm any orders."""

import logging
from datetime import datetime, timedelta
from time import monotonic

from django.conf import settings
from django.utils import timezone

from scheduler.executors.slurm import (
    discovery,
    explain,
    follow,
    history,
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
            if not lock.cluster.error:
                _send(lock)
        except SlurmError as error:
            _fail(lock, str(error))
        except LockLost:
            raise
        except Exception as error:
            log.exception("%s: the poll failed", lock.cluster)
            _fail(lock, f"unexpected {type(error).__name__}; see the log")


def apply_listing(
    lock: ClusterLock, entries: list[Entry], hosts: list[Host], asked_at: datetime | None = None
) -> None:
    """Bring the rows into line with what Slurm has just listed."""
    matcher = follow.SubmittedJobMatcher(lock.cluster, entries)
    # Before any job ends, so that whoever waits for the end has all of its output.
    output.collect(lock, matcher.with_output())
    with lock.writing() as pools:
        nodes.mirror(pools.values(), hosts)
        jobs = matcher.follow() | mirror.jobs(lock.cluster, pools.values(), matcher.others)
    explain.store(lock, jobs, hosts)
    profiles.attach(lock.cluster, jobs)
    lock.renew(seen_at=asked_at or timezone.now(), error="")
    orders.stop_strays(lock, matcher.strays)


def _read(lock: ClusterLock) -> None:
    cluster, slurm = lock.cluster, lock.commands
    if not cluster.configured_at or timezone.now() - cluster.configured_at > RECONFIGURE_AFTER:
        discovery.configure(cluster, slurm.config())
    past = history.read(lock)
    asked_at, began = timezone.now(), monotonic()
    entries, hosts = slurm.queue(), slurm.hosts()
    lock.renew(answer_s=monotonic() - began)
    entries += history.vanished(lock, entries, with_lost=past is not None)
    apply_listing(lock, entries, hosts, asked_at)
    if past:
        history.store(lock, past)
    _schedule_next(lock)


def _send(lock: ClusterLock) -> None:
    """Send any orders, and see what came of them as soon as Slurm can bear another poll."""
    has_sent = orders.send(lock)
    if lock.cluster.failures:
        lock.renew(failures=0)
        _schedule_next(lock)
    if has_sent:
        soon = timezone.now() + timedelta(seconds=lock.cluster.rest_s)
        lock.renew(due_at=min(soon, lock.cluster.due_at))


def _fail(lock: ClusterLock, error: str) -> None:
    """Record the error. The rows stay as they were last seen."""
    if error != lock.cluster.error:
        log.warning("%s: %s", lock.cluster, error)
    lock.renew(error=error, failures=lock.cluster.failures + 1)
    _schedule_next(lock)


def _schedule_next(lock: ClusterLock) -> None:
    delay_s = max(settings.SHUNTER_SLURM_POLL_S, lock.cluster.rest_s)
    lock.renew(due_at=timezone.now() + timedelta(seconds=delay_s))
