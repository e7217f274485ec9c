"""A node's page and its forms, and the map of a pool's nodes."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from core.access import is_admin, require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, refusals_as_messages
from core.words import counted, listed
from scheduler.charts import node_map as drawing
from scheduler.forms.nodes import (
    AddNodesForm,
    BrokenForm,
    ChangeNodeForm,
    DrainForm,
    LabelsForm,
    MapRangeForm,
)
from scheduler.models import Job, Node, Pool
from scheduler.queries import attributes, failures, load, node_history, node_map
from scheduler.queries.access import require_manager
from scheduler.services import nodes, rigs
from scheduler.views import sentences

MAX_RUNNING, RECENT_TRIES, RECENT_EVENTS = 100, 15, 12


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    node, viewer = get_object_or_404(Node.objects.select_related("pool"), pk=pk), user_of(request)
    latest_first, gpus = node.attempts.order_by("-pk"), node_map.of_node(node, timezone.now())
    running = list(latest_first.open())
    ended = latest_first.exclude(ended_at=None)[:RECENT_TRIES]
    tries = [*running[:MAX_RUNNING], *sorted(ended, key=attrgetter("ended_at"), reverse=True)]
    job_ids = {each.job_id for each in tries} | {gpu.job for gpu in gpus if gpu.job}
    jobs = Job.objects.listed().seen_by(viewer).in_bulk(job_ids)
    [(_, gauges)] = load.of_nodes([node])
    context = {
        "node": node,
        "pool": node.pool,
        "headline": sentences.how_the_node_stands(node, len(running), gauges),
        "gauges": [each for each in gauges if each.total],
        "gpus": [(gpu, jobs.get(gpu.job)) for gpu in gpus],
        "tries": [(each, jobs[each.job_id]) for each in tries if each.job_id in jobs],
        "events": node.events.select_related("by").order_by("-id")[:RECENT_EVENTS],
        "rates": failures.rates(node),
        "sees_attributes": is_admin(viewer) or node.pk in attributes.ids_of_rigs_held_by(viewer),
        "may_end_reset": node.is_resetting and rigs.may_end_reset(viewer, node),
    }
    return render(request, "scheduler/node.html", context)


def pool_map(request: HttpRequest, name: str) -> HttpResponse:
    pool, asked = get_object_or_404(Pool, name=name), MapRangeForm(request.GET)
    for field, errors in asked.errors.items():
        messages.error(request, f"The parameter “{field}” is ignored. {errors[0]}")
    given = {field: to for field, to in asked.cleaned_data.items() if to}
    found = node_map.of_pool(pool, timezone.now(), **given)
    context = {"pool": pool, "is_part": bool(given), **drawing.now(found)}
    if history := node_history.of(found):
        context |= drawing.last_day(found, history)
    return render(request, "scheduler/map.html", context)


def add(request: HttpRequest, name: str) -> HttpResponse:
    require_admin(user_of(request), "add nodes")
    pool = get_object_or_404(Pool, name=name)
    form = AddNodesForm(posted_data(request), pool=pool)
    if form.is_valid():
        with refusals_shown_on(form):
            added = nodes.add(by=user_of(request), pool=pool, **form.cleaned_data)
            messages.success(request, f"Added {counted(len(added), 'node')}.")
            return redirect(pool)
    return form_page(request, form, heading=f"Add nodes to {name}", button="Add nodes", back=pool)


def change(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "change a node")
    node = get_object_or_404(Node, pk=pk)
    form = ChangeNodeForm(posted_data(request), node)
    if form.is_valid():
        with refusals_shown_on(form):
            nodes.change(node, by=user_of(request), **form.changes)
            return redirect(node)
    return form_page(request, form, heading=f"Edit {node}", button="Save", back=node)


def label(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "change a node")
    node = get_object_or_404(Node, pk=pk)
    form = LabelsForm(posted_data(request), initial={"labels": node.labels})
    if form.is_valid():
        return act(request, pk, partial(nodes.label, **form.cleaned_data))
    return form_page(request, form, heading=f"Labels of {node}", button="Save", back=node)


def drain(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "drain or resume a node")
    node = get_object_or_404(Node, pk=pk)
    form = DrainForm(posted_data(request))
    if form.is_valid():
        return act(request, pk, partial(nodes.drain, **form.cleaned_data))
    return form_page(request, form, heading=f"Drain {node}", button="Drain", back=node)


def report_broken(request: HttpRequest, pk: int) -> HttpResponse:
    job, user = get_object_or_404(Job, pk=pk), user_of(request)
    require_manager(user, job)
    if why_not := rigs.why_not_reportable(job):
        messages.error(request, why_not)
        return redirect(job)
    form = BrokenForm(posted_data(request), job)
    if form.is_valid():
        with refusals_shown_on(form):
            names, reason = form.cleaned_data["nodes"], form.cleaned_data["reason"]
            rigs.report_broken(job, by=user, reason=reason, names=names)
            messages.success(request, f"Drained {listed(names)}.")
            return redirect(job)
    return form_page(request, form, heading="Report a broken rig", button="Report", back=job)


@require_POST
def act(request: HttpRequest, pk: int, service: Callable[..., None]) -> HttpResponse:
    node = get_object_or_404(Node, pk=pk)
    with refusals_as_messages(request):
        service(node, by=user_of(request))
    return redirect(node)
