"""A worker's turn at a cluster: look if that is due, then tell Slurm what there is to tell."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from scheduler.executors.slurm import discovery, explain, follow, mirror, nodes, orders, output
from scheduler.executors.slurm.claims import Claim, Overtaken, claimed
from scheduler.executors.slurm.commands import SlurmError
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.models import Cluster
from scheduler.services import profiles

log = logging.getLogger(__name__)

RECONFIGURE_AFTER = timedelta(minutes=10)


def attend_to_those_due() -> None:
    due = Cluster.objects.filter(due_at__lte=timezone.now()).exclude(pools=None)
    for cluster_id in list(due.values_list("pk", flat=True)):
        attend(cluster_id)


def attend(cluster_id: int) -> None:
    with claimed(cluster_id) as claim:
        if claim is None:
            return
        try:
            if claim.cluster.due_at <= timezone.now():
                _look(claim)
            if not claim.cluster.error and orders.give(claim):
                claim.renew(due_at=timezone.now())
        except SlurmError as error:
            _fail(claim, str(error))
        except Overtaken:
            raise
        except Exception as error:
            log.exception("%s: the look failed", claim.cluster)
            _fail(claim, f"unexpected {type(error).__name__}; see the log")


def take_in(claim: Claim, entries: list[Entry], hosts: list[Host]) -> None:
    """Bring the rows into line with what Slurm has just listed."""
    ours = follow.Ours(claim.cluster, entries)
    # Before any job ends, so that whoever waits for the end has all of its output.
    output.collect(claim, ours.with_output())
    with claim.writing() as pools:
        nodes.mirror(pools.values(), hosts)
        jobs = ours.follow() | mirror.jobs(claim.cluster, pools.values(), ours.others)
    explain.store(claim, jobs, hosts)
    profiles.attach(claim.cluster, jobs)
    claim.renew(seen_at=timezone.now(), error="")
    orders.stop_strays(claim, ours.strays)


def _look(claim: Claim) -> None:
    cluster, slurm = claim.cluster, claim.commands
    if not cluster.configured_at or timezone.now() - cluster.configured_at > RECONFIGURE_AFTER:
        discovery.configure(cluster, slurm.config())
    take_in(claim, slurm.queue(), slurm.hosts())
    _rest(claim)


def _fail(claim: Claim, error: str) -> None:
    """The rows stay as they were last seen."""
    if error != claim.cluster.error:
        log.warning("%s: %s", claim.cluster, error)
    _rest(claim, error=error)


def _rest(claim: Claim, **fields: object) -> None:
    claim.renew(due_at=timezone.now() + timedelta(seconds=settings.SHUNTER_SLURM_POLL_S), **fields)
