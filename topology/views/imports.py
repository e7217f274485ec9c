"""Importing a file, as a new topology or as the next revision of one."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from core.access import may_manage, user_of
from core.forms import refusals_shown_on
from core.pages import posted_data
from topology import services
from topology.forms import ImportForm
from topology.models import Revision
from topology.views.source import annotated_lines
from topology.views.topologies import revision_of


def import_file(request: HttpRequest, name: str | None = None) -> HttpResponse:
    initial, context = {}, dict[str, object]()
    if name:
        old = revision_of(request, name)
        initial = {"name": name, "text": old.text.lstrip("\ufeff"), "nodes": old.nodes}
        initial["latest"] = str(old.topology.latest().pk)
        context["warning"] = old.topology.use_warning()
    form = ImportForm(posted_data(request), request.FILES or None, initial=initial)
    if form.is_valid():
        user, given = user_of(request), dict(form.cleaned_data)
        opened, confirmed = given.pop("latest"), given.pop("confirmed")
        latest = Revision.objects.current().filter(topology__name=given["name"]).first()
        if latest and may_manage(user, latest.topology):
            if name and latest.is_same_as(given["text"], given["nodes"]):
                same = f"This is the same as revision {latest.number}, so nothing was saved."
                form.add_error(None, same)
            elif latest.pk not in (opened, confirmed):
                context |= {"question": _question(latest, opened), "latest": latest}
    if form.is_valid() and not context.get("question"):
        with refusals_shown_on(form):
            try:
                return redirect(services.import_file(by=user, **given).topology)
            except services.UnusableFile as refusal:
                context["lines"] = annotated_lines(form.cleaned_data["text"], refusal.findings)
    context |= {
        "form": form,
        "heading": f"Revise {name}" if name else "Import a topology",
        "button": "Import and check",
        "back": reverse("topology", args=[name]) if name else reverse("topologies"),
    }
    return render(request, "topology/import.html", context)


def _question(latest: Revision, opened: int | None) -> str:
    """Say what replacing the revision would affect, or return "" if there is no need to ask."""
    topology = latest.topology
    if opened is None:
        warning = topology.use_warning()
        return warning and f"{topology} already exists. {warning}"
    if topology.revisions.filter(pk=opened).exists():
        return f"Revision {latest.number} was saved since you opened this page. This would undo it."
    return f"{topology} already exists. {topology.use_warning()}"
