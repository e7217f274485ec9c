from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Max, Min, Q
from django.db.models.functions import Coalesce
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import may_manage, user_of
from core.pages import refusals_as_messages
from topology import downloads, services
from topology.charts.forest import SwitchChart
from topology.charts.tree import draw, parse_span
from topology.models import Revision, RouteCheck, Topology
from topology.views.source import annotated_lines, tally

ROWS = 50


def revision_of(request: HttpRequest, name: str) -> Revision:
    topology = get_object_or_404(Topology, name=name)
    if not (number := request.GET.get("revision", "")):
        return topology.latest()
    if not number.isdecimal():
        raise Http404
    return get_object_or_404(topology.revisions, number=number[:20])


def listing(request: HttpRequest) -> HttpResponse:
    current = Revision.objects.current().select_related("topology").defer("text", "nodes")
    page = Paginator(current.order_by("topology__name"), ROWS).get_page(request.GET.get("page"))
    # A check against the cluster's own log says more than the one that the import started.
    shown = (
        RouteCheck.objects.filter(revision__in=list(page))
        .values("revision")
        .annotate(chosen=Coalesce(Max("pk", filter=~Q(log="")), Min("pk")))
    )
    checks = RouteCheck.objects.filter(pk__in=shown.values("chosen")).listed()
    check_of = {check.revision_id: check for check in checks}
    rows = [(each, tally(each.findings), check_of.get(each.pk)) for each in page]
    return render(request, "topology/list.html", {"page": page, "rows": rows})


def detail(request: HttpRequest, name: str) -> HttpResponse:
    revision = revision_of(request, name)
    network, counts = revision.network(), tally(revision.findings)
    focus = network.forest.number.get(request.GET.get("at", ""))
    switches = SwitchChart(network, revision.number, focus)
    checks = list(revision.checks.listed().order_by("-id")[:ROWS])
    context = {
        "revision": revision,
        "topology": revision.topology,
        "document": network.document,
        "tally": counts,
        "worst": counts[0][0] if counts else None,
        "lines": annotated_lines(revision.text, revision.findings),
        "drawing": draw(switches, focus, parse_span(request.GET))
        if network.forest.switches
        else None,
        "checks": checks,
        "revisions": revision.topology.revisions.select_related("by")
        .defer("text", "nodes")
        .order_by("-number")[:ROWS],
        "may_manage": may_manage(user_of(request), revision.topology),
    }
    return render(request, "topology/topology.html", context)


def export(request: HttpRequest, name: str, form: str) -> HttpResponse:
    revision = revision_of(request, name)
    with refusals_as_messages(request):
        return downloads.exported(revision, form)
    return redirect(revision)


@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    with refusals_as_messages(request):
        services.delete(get_object_or_404(Topology, name=name), by=user_of(request))
        messages.success(request, f"Deleted {name}.")
    return redirect("topologies")
