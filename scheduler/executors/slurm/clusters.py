"""Slurm clusters, as the web process deals with them. Only the `slurm` worker runs commands."""

from functools import partial

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from core import broker
from core.access import require_admin
from core.services import runs
from scheduler.models import Cluster, Discovery
from scheduler.models.clusters import QUEUE

POLL_TASK = "scheduler.poll_cluster"


def discover(*, by: User, conf: str = "", read_only: bool = True) -> Discovery:
    require_admin(by, "add a Slurm cluster")
    # A slurm.conf names the plugins that Slurm's commands load, and so can run any code.
    if conf and not by.is_superuser and not Cluster.objects.filter(conf=conf).exists():
        raise PermissionDenied("Only a superuser may name another slurm.conf.")
    return runs.start(Discovery(by=by, conf=conf, read_only=read_only))


def default() -> Cluster:
    """Return the cluster for a pool that names none: the only one, or the default slurm.conf's."""
    if len(known := list(Cluster.objects.all()[:2])) > 1:
        raise ValidationError({"cluster": "There are several clusters. Name one."})
    return known[0] if known else Cluster.objects.get_or_create(conf="")[0]


def wake(cluster_id: int | None) -> None:
    """Have Slurm told of new orders. If the message is lost, the next poll does it."""
    if cluster_id:
        transaction.on_commit(partial(broker.send, POLL_TASK, cluster_id, queue=QUEUE))
