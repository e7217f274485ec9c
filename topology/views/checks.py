from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import may_manage, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, refusals_as_messages
from topology import downloads, failures, services
from topology.charts.fan_out import RelayChart
from topology.charts.tree import draw, parse_span
from topology.charts.widths import widths
from topology.fabric.orders import short_hostlist
from topology.fabric.relay_tree import RelayTree
from topology.forms import CheckForm
from topology.models import RouteCheck, WhatIf
from topology.views.topologies import revision_of

SUBLISTS_SHOWN = 20
COMPARED = {
    "controller_messages": "Messages from the controller",
    "most_relay_messages": "Most from one relay",
    "fallback_messages": "Nodes sent to one by one",
    "crashing_relays": "Relays that would crash",
    "hops": "Hops",
    "depth": "Slurm's depth",
}


def start(request: HttpRequest, name: str) -> HttpResponse:
    revision = revision_of(request, name)
    initial: dict[str, Any] = {}
    if (like := request.GET.get("like", "")).isdecimal():
        initial |= revision.checks.filter(pk=like[:18]).values(*CheckForm.Meta.fields).first() or {}
    initial |= {key: request.GET[key] for key in CheckForm.Meta.fields if key in request.GET}
    form = CheckForm(posted_data(request), request.FILES or None, initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(
                services.start_check(revision, by=user_of(request), **form.cleaned_data)
            )
    return form_page(
        request, form, heading=f"Route a message over {revision}", button="Check", back=revision
    )


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    checks = RouteCheck.objects.with_log_verdict().select_related("revision__topology")
    check = get_object_or_404(checks, pk=pk)
    context: dict[str, Any] = {"check": check, "revision": check.revision, "result": check.result}
    if check.result and check.messages:
        tree, at = RelayTree(check.messages), request.GET.get("at", "")
        relays = RelayChart(tree, check.result["crashing"])
        context["drawing"] = draw(
            relays, at if at in tree.messages else None, parse_span(request.GET)
        )
        relayed = [
            s for s in check.result["sublists"] if s["switch"] or not check.result["fallback"]
        ]
        context["sublists"] = relayed[:SUBLISTS_SHOWN]
        context["more_sublists"] = len(relayed[SUBLISTS_SHOWN:])
        context["outage"] = _outage(request.GET.get("fails", "").strip(), tree, check)
        context |= _what_if(check)
    context["may_manage"] = may_manage(user_of(request), check.revision.topology)
    return render(request, "topology/check.html", context)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        services.cancel_check(get_object_or_404(RouteCheck, pk=pk), by=user_of(request))
    return redirect("route-check", pk)


def repaired(request: HttpRequest, pk: int) -> HttpResponse:
    """Download the repaired file on a GET, or make it the next revision on a POST."""
    check = get_object_or_404(RouteCheck.objects.defer(*RouteCheck.LONG_FIELDS), pk=pk)
    with refusals_as_messages(request):
        if request.method == "POST":
            return redirect(services.adopt_repaired_file(check, by=user_of(request)).topology)
        offered = services.repaired_file(check)
        return downloads.download(offered["text"], offered["format"])
    return redirect(check)


def _what_if(check: RouteCheck) -> dict[str, Any]:
    what_if = WhatIf.objects.filter(route_check=check).first()
    if not (what_if and (study := what_if.result)):
        return {"what_if": what_if}
    rows = [(label, study["legacy"][key], study["fixed"][key]) for key, label in COMPARED.items()]
    return {"study": study, "compared": rows, "widths": widths(study["widths"], check.tree_width)}


def _outage(name: str, tree: RelayTree, check: RouteCheck) -> dict[str, Any] | None:
    if not name:
        return None
    try:
        if name in tree.messages:
            found = failures.of_relay(name, tree)
        else:
            found = failures.of_switch(name, tree, check.revision.network())
    except ValidationError:
        return {"name": name, "is_unknown": True}
    lists = {
        key: {"count": len(nodes), "nodes": short_hostlist(nodes, 2000)}
        for key, nodes in found._asdict().items()
    }
    return {"name": name, **lists}
