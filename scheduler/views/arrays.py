"""An array's page."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import may_manage, user_of
from core.pages import refusals_as_messages
from core.words import counted, listed
from scheduler.forms.jobs import CapForm
from scheduler.models import ACTIVE, Job, JobArray, JobState
from scheduler.queries import logs
from scheduler.services import array_indexes, arrays, bulk, reruns
from shunter.common.uploads import reuse_warning

MAX_CELLS = 1000
FAILURES_SHOWN, LAST_LINES, LAST_BYTES = 10, 5, 4096
PHRASES = {"queued": "waiting", "timeout": "timed out", "out_of_memory": "out of memory"}


class Group(NamedTuple):
    state: JobState
    size: int
    indexes: str


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    array, viewer = get_object_or_404(JobArray, pk=pk), user_of(request)
    jobs = Job.objects.filter(array=array).order_by("array_index")
    if (first := jobs.listed().seen_by(viewer).first()) is None:
        raise Http404("The jobs of this array have been deleted.")
    cells = [*jobs.values_list("pk", "array_index", "state", "held", named=True)]
    groups, manages = _groups(cells), may_manage(viewer, first) and not first.is_mirrored
    failed = jobs.filter(final=True).exclude(state=JobState.SUCCEEDED)
    shown = failed.listed().seen_by(viewer).prefetch_related("attempts")[:FAILURES_SHOWN]
    context = {
        "array": array,
        "first": first,
        "manages": manages,
        "headline": _headline(len(cells), groups),
        "cells": cells if len(cells) <= MAX_CELLS else [],
        "groups": groups,
        "is_active": any(each.state in ACTIVE for each in cells),
        "can_hold": any(each.state == JobState.QUEUED and not each.held for each in cells),
        "can_release": any(each.held for each in cells),
        "failed_count": failed.count(),
        "failures": [(job, _last_lines(job) if manages else "") for job in shown],
    }
    return render(request, "scheduler/array.html", context)


@require_POST
def act(request: HttpRequest, pk: int, action: bulk.Action) -> HttpResponse:
    with refusals_as_messages(request):
        arrays.act(action, get_object_or_404(JobArray, pk=pk), by=user_of(request))
    return redirect("array", pk)


@require_POST
def rerun_failed(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        new = reruns.rerun_failed(get_object_or_404(JobArray, pk=pk), by=user_of(request))
        if new[0].upload:
            messages.warning(request, reuse_warning(new[0].upload))
        messages.success(request, f"Queued {counted(len(new), 'job')} to run again.")
    return redirect("array", pk)


@require_POST
def set_cap(request: HttpRequest, pk: int) -> HttpResponse:
    array, form = get_object_or_404(JobArray, pk=pk), CapForm(request.POST)
    if not form.is_valid():
        messages.error(request, f"At once: {form.errors['cap'][0]}")
        return redirect(array)
    with refusals_as_messages(request):
        arrays.set_cap(array, by=user_of(request), cap=form.cleaned_data["cap"])
    return redirect(array)


def _groups(cells: list[Any]) -> list[Group]:
    indexes = defaultdict(list)
    for cell in cells:
        indexes[cell.state].append(cell.array_index)
    present = [state for state in JobState if state in indexes]
    return [Group(s, len(indexes[s]), array_indexes.write(indexes[s])) for s in present]


def _headline(size: int, groups: list[Group]) -> str:
    parts = [f"{each.size:,} {PHRASES.get(each.state, each.state)}" for each in groups]
    return f"It has {counted(size, 'job')}: {listed(parts, max_items=len(JobState))}."


def _last_lines(job: Job) -> str:
    text = logs.as_on_a_terminal(logs.read(job, last=LAST_BYTES))
    return "\n".join(text.splitlines()[-LAST_LINES:])
