"""Every write to the topology models."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Max, ProtectedError

from core.access import may_manage
from core.errors import Conflict
from core.services import runs
from core.words import listed
from topology.fabric import files, route_log
from topology.fabric.hostlist import HostlistError
from topology.fabric.model import Finding, Severity
from topology.fabric.routing import CannotRoute
from topology.fabric.split import has_fix
from topology.models import Revision, RouteCheck, Topology, WhatIf


class UnusableFile(ValidationError):
    """The file has no clear meaning."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        first = next(each for each in findings if each.severity is Severity.ERROR)
        super().__init__({"text": f"The file cannot be used. Line {first.line}: {first.message}"})
        self.findings = [finding._asdict() for finding in findings]


def import_file(
    *,
    by: User,
    name: str,
    text: str,
    nodes: str = "",
    filename: str = "",
    check: Mapping[str, Any] | None = None,
) -> Revision:
    """Store the file, as the next revision if the name is taken, and start a route check.

    Unless `check` has other settings, it is checked for the same cluster as the revision before.
    """
    limit = settings.SHUNTER_MAX_HOSTLIST
    document = files.read(text, _names(nodes, "nodes"), filename=filename, limit=limit)
    if not document.topologies:
        raise UnusableFile(document.findings)
    with transaction.atomic():
        locked = Topology.objects.select_for_update(no_key=True)
        topology, _ = locked.get_or_create(name=name, defaults={"owner": by})
        _require_manager(by, topology)
        revision = topology.revisions.create(
            number=topology.revisions.aggregate(last=Max("number", default=0))["last"] + 1,
            text=text,
            nodes=nodes,
            format=document.format,
            kind=document.in_effect.kind,
            node_count=len(document.nodes()),
            findings=[finding._asdict() for finding in document.findings],
            by=by,
        )
        if revision.node_count:
            start_check(revision, by=by, **check or _last_settings(topology))
    return revision


def _last_settings(topology: Topology) -> Mapping[str, Any]:
    checks = RouteCheck.objects.filter(revision__topology=topology).order_by("-revision", "pk")
    return checks.values("slurm_version", "tree_width", "route_tree").first() or {}


def delete(topology: Topology, *, by: User) -> None:
    _require_manager(by, topology)
    try:
        topology.delete()
    except ProtectedError as error:
        users = listed([str(each) for each in error.protected_objects])
        raise Conflict(f"{topology} is in use by {users}. Change that pool's settings.") from None


def start_check(revision: Revision, *, by: User, **options: Any) -> RouteCheck:
    check = RouteCheck(revision=revision, by=by, **options)
    try:
        has_fix(check.slurm_version)
    except ValueError as error:
        raise ValidationError({"slurm_version": str(error)}) from None
    if (targets := _names(check.targets, "targets")) or not revision.node_count:
        try:
            revision.network().targets(targets or [])
        except CannotRoute as error:
            raise ValidationError({"targets": str(error)}) from None
    if check.log and not route_log.has_splits(check.log):
        raise ValidationError({"log": route_log.NO_SPLITS})
    # The rest of a log is no use here, and may say more than every user should read.
    check.log = route_log.only_route_lines(check.log)
    return runs.start(check)


def start_what_if(check: RouteCheck) -> None:
    runs.start(WhatIf(route_check=check, by_id=check.by_id))


def cancel_check(check: RouteCheck, *, by: User) -> None:
    """Cancel the check or, once that is done, its what-if."""
    runs.cancel(WhatIf.objects.filter(route_check=check).first() or check, by=by)


def repaired_file(check: RouteCheck) -> dict[str, Any]:
    what_if = WhatIf.objects.filter(route_check=check).first()
    if not (what_if and what_if.result and what_if.result["mended"]):
        raise Conflict("This check offers no repaired file.")
    return dict(what_if.result["mended"])


def adopt_repaired_file(check: RouteCheck, *, by: User) -> Revision:
    old = check.revision
    if old.topology.latest() != old:
        raise Conflict("The topology has a newer revision, which this would undo. Check that one.")
    return import_file(
        by=by, name=old.topology.name, text=repaired_file(check)["text"], nodes=old.nodes
    )


def _names(text: str, field: str) -> list[str] | None:
    try:
        return files.read_cluster(text, settings.SHUNTER_MAX_HOSTLIST)
    except HostlistError as error:
        raise ValidationError({field: f"This hostlist cannot be used: {error}."}) from None


def _require_manager(user: User, topology: Topology) -> None:
    if not may_manage(user, topology):
        raise PermissionDenied(f"Only its owner and admins may change the topology {topology}.")
