"""A pool's history, and the question that it leads to: would more nodes help?"""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core import zones
from core.access import user_of
from core.pages import refusals_as_messages
from core.words import listed, rounded
from scheduler.charts import pool_history as charts
from scheduler.forecasting import replays
from scheduler.forms.usage import HistoryForm
from scheduler.models import Node, Pool
from scheduler.queries import pool_history
from scheduler.queries.load import LABELS
from scheduler.templatetags.jobs import reason_label

PERIODS = {1: "day", 7: "week", 30: "30 days", 90: "90 days", 365: "year"}
MAX_KINDS = 12
NOUNS = LABELS | {"memory_mb": "memory"}


def page(request: HttpRequest, name: str) -> HttpResponse:
    pool, form = get_object_or_404(Pool, name=name), HistoryForm(request.GET)
    days = (form.is_valid() and form.cleaned_data["days"]) or pool_history.DEFAULT_DAYS
    history, zone = pool_history.of(pool, days), zones.named(zones.name_for(request))
    short = history.hours_by_short_resource
    context: dict[str, Any] = {
        "pool": pool,
        "form": form,
        "days": days,
        "periods": sorted(({days: f"{days:,} days"} | PERIODS).items()),
        "history": history,
        "headline": _headline(history),
        "use": charts.use(history, zone),
        "depth": charts.depth(history, zone),
        "hours_waited": sum(history.hours_by_reason.values()),
        "short": [(LABELS[resource], hours) for resource, hours in short.items()],
        "reasons": [(reason_label(code), hours) for code, hours in history.hours_by_reason.items()],
        "kinds": _kinds_of_node(pool),
    }
    return render(request, "scheduler/pool_history.html", context)


@require_POST
def try_more_nodes(request: HttpRequest, pk: int) -> HttpResponse:
    node, form = get_object_or_404(Node, pk=pk), HistoryForm(request.GET)
    days = form.cleaned_data["days"] if form.is_valid() else None
    with refusals_as_messages(request):
        return redirect(
            replays.start(by=user_of(request), pool=node.pool, days=days, node=node.name)
        )
    return redirect("pool-history", node.pool.name)


def _headline(history: pool_history.PoolHistory) -> str:
    if not history.in_use:
        return "Nothing has been sampled of its nodes in this period."
    shares = sorted(history.in_use.items(), key=lambda each: -each[1])
    held = listed([f"{share:.0%} of its {NOUNS[name]}" for name, share in shares])
    if not (waited := sum(history.hours_by_reason.values())):
        return f"Jobs held {held}, and none was seen waiting."
    sentence = f"Jobs held {held}, and waited {rounded(waited)} hours"
    for name, hours in history.hours_by_short_resource.items():
        return f"{sentence}, {hours / waited:.0%} of them for lack of {NOUNS[name]}."
    return f"{sentence}, but not for lack of a resource."


def _kinds_of_node(pool: Pool) -> list[list[Node]]:
    """Group the nodes by size and labels, the commonest first."""
    kinds: dict[object, list[Node]] = {}
    for node in pool.nodes.only("pool", "name", *LABELS, "labels", "reported_labels"):
        kinds.setdefault((node.cpus, node.memory_mb, node.gpus, *node.all_labels), []).append(node)
    return sorted(kinds.values(), key=len, reverse=True)[:MAX_KINDS]
