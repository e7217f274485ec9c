"""Slurm clusters, as the web process deals with them. executors/slurm runs the commands."""

from functools import partial

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from core import broker
from core.access import require_admin
from core.services import runs
from scheduler.models import Cluster, Discovery
from scheduler.models.clusters import QUEUE

ATTEND = "scheduler.poll_cluster"


def discover(*, by: User, conf: str = "", read_only: bool = True) -> Discovery:
    require_admin(by, "add a Slurm cluster")
    # A slurm.conf names the plugins that Slurm's commands load, and so can run any code.
    if conf and not by.is_superuser and not Cluster.objects.filter(conf=conf).exists():
        raise PermissionDenied("Only a superuser may name another slurm.conf.")
    return runs.start(Discovery(by=by, conf=conf, read_only=read_only))


def usual() -> Cluster:
    """For a pool that names none: the only one, or else that of the usual slurm.conf."""
    if len(known := list(Cluster.objects.all()[:2])) > 1:
        raise ValidationError({"cluster": "There are several clusters. Name one."})
    return known[0] if known else Cluster.objects.get_or_create(conf="")[0]


def wake(cluster_id: int | None) -> None:
    """There is something to tell Slurm. If the message is lost, the next look does it."""
    if cluster_id:
        transaction.on_commit(partial(broker.send, ATTEND, cluster_id, queue=QUEUE))
