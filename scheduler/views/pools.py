import shlex
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, public_url, refusals_as_messages
from scheduler.charts import node_map as map_drawing
from scheduler.charts.blocked_by import blocked_by
from scheduler.charts.lanes import lanes
from scheduler.charts.set_aside import set_aside
from scheduler.charts.tiers import Queue
from scheduler.charts.timeline import timeline
from scheduler.forecasting import scores
from scheduler.forms.pools import PoolForm
from scheduler.models import Pool
from scheduler.queries import load, node_map, queue_counts
from scheduler.queries.access import pools_open_to
from scheduler.services import pools
from scheduler.views import sentences
from scheduler.views.table import job_table

NODES_SHOWN = 12
MAX_NODES_MAPPED = 1000
"""A larger pool's page, which refreshes often, only links to its map."""
TALL_GRAPH_PX = 80
"""A graph that is this much taller than the lanes has the table of waits beside it too."""


def detail(request: HttpRequest, name: str) -> HttpResponse:
    pool, user = get_object_or_404(Pool, name=name), user_of(request)
    summary = _summary(pool, user)
    troubled_first = pool.nodes.order_by("state", "-drained", "-suspect", "id")
    node_page = Paginator(troubled_first, NODES_SHOWN).get_page(request.GET.get("node_page"))
    context = {
        "pool": pool,
        "may_submit": pools_open_to(user).filter(pk=pool.pk).exists(),
        "node_page": node_page,
        "nodes": load.of_nodes(list(node_page)),
        **job_table(request, pool, default_state="active", default_count=summary["load"].active),
    }
    if summary["load"].nodes <= MAX_NODES_MAPPED:
        context |= map_drawing.now(node_map.of_pool(pool, timezone.now()))
    return render(request, "scheduler/pool.html", summary | context)


def _summary(pool: Pool, viewer: User) -> dict[str, Any]:
    [pool_load] = load.of_pools([pool], groups := queue_counts.count(pool))
    queue, aside = Queue.of(pool, viewer, groups), set_aside(viewer, groups)
    graph, lanes_chart = blocked_by(queue, aside.waits), lanes(queue)
    return {
        "load": pool_load,
        "headline": sentences.how_the_pool_stands(pool_load, queue.first),
        "first": queue.first,
        "lanes": lanes_chart,
        "blocked_by": graph,
        "graph_size": _graph_size(graph, lanes_chart),
        "aside_left_out": aside.left_out,
        "timeline": timeline(pool, viewer, pool_load.running),
        "score": scores.of_pool(pool),
        "waits": queue_counts.waits(groups),
    }


def _graph_size(graph: dict[str, Any] | None, lanes_chart: dict[str, Any] | None) -> str:
    """Say how tall the graph is beside the lanes, so that the stylesheet can fill both columns."""
    if not (graph and lanes_chart):
        return "none"
    extra_px = graph["layout"]["height"] - lanes_chart["layout"]["height"]
    return "tall" if extra_px > TALL_GRAPH_PX else "short"


def create(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "create a pool")
    form = PoolForm(posted_data(request))
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(pools.create(by=user_of(request), **form.cleaned_data))
    return form_page(request, form, heading="New pool", button="Create pool", back="overview")


def change(request: HttpRequest, name: str) -> HttpResponse:
    require_admin(user_of(request), "change a pool")
    pool = get_object_or_404(Pool, name=name)
    form = PoolForm(posted_data(request), instance=pool)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(pools.change(pool, by=user_of(request), **form.changes))
    return form_page(request, form, heading=f"Settings of {name}", button="Save", back=pool)


@require_POST
@never_cache
def join_line(request: HttpRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    with refusals_as_messages(request):
        token, secret = pools.issue_join_token(pool, by=user_of(request))
        url = shlex.quote(public_url(request))
        line = f"SHUNTER_URL={url} SHUNTER_JOIN_TOKEN={secret} shunter worker --pool {pool.name}"
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1")
        context = {"line": line, "token": token, "is_local": is_local}
        return render(request, "scheduler/_join_line.html", context)
    return redirect(pool)
