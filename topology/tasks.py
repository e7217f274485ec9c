from collections.abc import Sequence
from typing import Any

from celery import shared_task

from core.services import runs
from topology import services
from topology.fabric import files, route_log, what_if
from topology.fabric.report import report
from topology.fabric.routing import CannotRoute
from topology.models import RouteCheck, WhatIf


@shared_task(name=RouteCheck.TASK)
def check(pk: int) -> None:
    runs.perform(RouteCheck, pk, _check, then=services.start_what_if)


@shared_task(name=WhatIf.TASK)
def study(pk: int) -> None:
    runs.perform(WhatIf, pk, _study)


def _check(run: RouteCheck, progress: runs.Progress) -> dict[str, Any]:
    network = run.revision.network()
    progress(0.3)
    try:
        route = network.route(_targets(run), run.rules)
    except CannotRoute as error:
        raise runs.RunFailed(error) from error
    progress(0.7)
    found = report(route, run.log)
    log = route_log.compare(run.log, network, route_tree=run.route_tree) if run.log else None
    headline = {"passed": found["passed"], "summary": found["summary"]}
    return {"result": {**found, "log": log}, "messages": route.messages, **headline}


def _study(run: WhatIf, progress: runs.Progress) -> dict[str, Any]:
    asked = RouteCheck.objects.defer(*RouteCheck.LONG_FIELDS).get(pk=run.route_check_id)
    text, network = asked.revision.text, asked.revision.network()
    try:
        return {"result": what_if.study(text, network, _targets(asked), asked.rules, progress)}
    except CannotRoute as error:
        raise runs.RunFailed(error) from error


def _targets(run: RouteCheck) -> Sequence[str]:
    return (
        files.read_cluster(run.targets, files.NO_LIMIT) or run.revision.network().document.nodes()
    )
