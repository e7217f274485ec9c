from functools import lru_cache
from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse
from django.utils import timezone

from core.models import Run
from core.validators import between, validate_name
from core.words import listed
from topology.fabric import files
from topology.fabric.routing import Network
from topology.fabric.split import FIXED_VERSION, MAX_TREE_WIDTH, Rules, has_fix


class Topology(models.Model):
    """A topology file, through all its revisions."""

    name = models.CharField(max_length=64, unique=True, validators=[validate_name])
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "topologies"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("topology", args=[self.name])

    def latest(self) -> "Revision":
        return self.revisions.latest("number")

    def pool_names(self) -> list[str]:
        """Name the pools that use it. Their app is above this one, so their key finds them."""
        return sorted(
            str(pool)
            for key in self._meta.get_fields(include_hidden=True)
            if isinstance(key, models.ManyToOneRel) and key.related_model is not Revision
            for pool in key.field.model._default_manager.filter(**{key.field.name: self})
        )

    def use_warning(self) -> str:
        """Say which pools a new revision would affect, or return ""."""
        if not (names := self.pool_names()):
            return ""
        who = f"pools {listed(names)} place" if names[1:] else f"pool {names[0]} places"
        return f"The {who} jobs by {self}, and will follow a new revision at once."


class RevisionQuerySet(models.QuerySet["Revision"]):
    def current(self) -> Self:
        newest = Revision.objects.filter(topology=OuterRef("topology")).order_by("-number")
        return self.filter(number=Subquery(newest.values("number")[:1]))


class Revision(models.Model):
    """A file as it was imported, and what was found in it then. It never changes."""

    topology = models.ForeignKey(Topology, models.CASCADE, related_name="revisions")
    number = models.IntegerField()
    text = models.TextField()
    nodes = models.TextField(
        blank=True, help_text="The cluster, as a hostlist in slurm.conf's order."
    )
    format = models.CharField(max_length=10)
    kind = models.CharField(max_length=10, help_text="Of the topology in effect.")
    node_count = models.IntegerField()
    findings = models.JSONField(default=list)
    by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects = RevisionQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(name="revision_once", fields=["topology", "number"])]

    def __str__(self) -> str:
        return f"{self.topology}, revision {self.number}"

    def get_absolute_url(self) -> str:
        return f"{self.topology.get_absolute_url()}?revision={self.number}"

    def network(self) -> Network:
        return _network(self.text, self.nodes)

    def is_same_as(self, text: str, nodes: str) -> bool:
        """Whether a file differs at most in its line ends, which a browser changes."""
        return (self.text.splitlines(), self.nodes) == (text.splitlines(), nodes)


@lru_cache(maxsize=2)
def _network(text: str, nodes: str) -> Network:
    # It met the limit when it was imported, and must open even if the limit is now lower.
    cluster = files.read_cluster(nodes, files.NO_LIMIT)
    return Network(files.read(text, cluster, limit=files.NO_LIMIT))


class RouteCheckQuerySet(models.QuerySet["RouteCheck"]):
    def with_log_verdict(self) -> Self:
        """Annotate `log_differs`: whether the cluster's log speaks against a pass."""
        return self.annotate(log_differs=Q(result__log__behaves__in=["legacy", "mixed", "neither"]))

    def listed(self) -> Self:
        return self.with_log_verdict().defer(*RouteCheck.LONG_FIELDS)


class RouteCheck(Run):
    """One message, followed from the controller to every target."""

    TASK = "topology.check"

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="checks")
    targets = models.TextField(blank=True, help_text="A hostlist. Empty means all nodes.")
    tree_width = models.IntegerField(
        default=16, validators=between(1, MAX_TREE_WIDTH), help_text="TreeWidth in slurm.conf."
    )
    route_tree = models.BooleanField(
        "RouteTree", default=True, help_text="Whether TopologyParam has it."
    )
    slurm_version = models.CharField(
        max_length=30, default=FIXED_VERSION, help_text=f"The forest fix came in {FIXED_VERSION}."
    )
    log = models.TextField(blank=True, help_text="slurmctld's ROUTE lines, to compare with.")

    passed = models.BooleanField(null=True)
    summary = models.TextField(blank=True)
    messages = models.JSONField(null=True, help_text="[node, sender, hop, switch, is fallback]")

    LONG_FIELDS = ("log", "result", "messages")

    objects = RouteCheckQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Route check {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("route-check", args=[self.pk])

    @property
    def rules(self) -> Rules:
        return Rules(self.tree_width, self.route_tree, has_fix(self.slurm_version))


class WhatIf(Run):
    """A check's message routed with the other Slurm version, other widths and a repaired file."""

    TASK = "topology.what_if"

    route_check = models.OneToOneField(RouteCheck, models.CASCADE, related_name="what_if")

    def __str__(self) -> str:
        return f"What if, for route check {self.route_check_id}"
