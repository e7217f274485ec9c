import math
from collections.abc import Sequence
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from core.access import user_of
from core.forms import refusals_shown_on
from core.pages import posted_data, refusals_as_messages
from core.services import runs
from core.words import counted, duration, listed
from scheduler.charts.replays import mean_waits, named, wait_curves
from scheduler.forecasting import replays
from scheduler.forms.pools import ReplayForm
from scheduler.models import Replay

ROWS = 20
Row = dict[str, Any]
LIGHT = Replay.objects.select_related("by", "pool").defer("trace")


def listing(request: HttpRequest) -> HttpResponse:
    initial = {"pool": request.GET.get("pool")}
    form = ReplayForm(posted_data(request), request.FILES or None, initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(replays.start(by=user_of(request), **form.cleaned_data))
    page = Paginator(LIGHT.defer("result").order_by("-id"), ROWS).get_page(request.GET.get("page"))
    return render(request, "scheduler/replays.html", {"form": form, "page": page})


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(LIGHT, pk=pk)
    context: dict[str, Any] = {"run": run, "cancel_url": reverse("replay-cancel", args=[pk])}
    if run.result:
        rows = [
            row | {"label": row.get("change") or named(row["policy"])} for row in run.result["rows"]
        ]
        context |= {"rows": rows, "curves": wait_curves(rows)}
        context |= {"headline": headline(rows), "notes": _notes(run, rows)}
        context["has_gpus"] = any(row.get("gpu_utilisation") is not None for row in rows)
        if run.has_changes:
            context |= {"headline": _what_changes_buy(run, rows), "bars": mean_waits(rows)}
    return render(request, "scheduler/replay.html", context)


def headline(rows: Sequence[Row]) -> str:
    """Compare the policies' mean waits. Those that are about equal are named together."""
    waits = {row["policy"]: row["mean_wait_s"] for row in rows if row["jobs"]}
    actual = waits.pop(replays.ACTUAL, None)
    if not waits:
        return "None of its jobs could run on that machine."
    least, most = min(waits.values()), max(waits.values())
    if _about_equal(least, most):
        found = f"is {duration(least)}{' under each policy' * (len(waits) > 1)}"
    else:
        best = [name for name, wait in waits.items() if _about_equal(wait, least)]
        worst = [n for n, wait in waits.items() if _about_equal(wait, most) and n not in best]
        found = (
            f"runs from {duration(least)} ({_names(best)}) to {duration(most)} ({_names(worst)})"
        )
    real = "" if actual is None else f" As it really ran, it was {duration(actual)}."
    return f"The mean wait {found}.{real}"


def _what_changes_buy(run: Replay, rows: Sequence[Row]) -> str:
    """Compare each change's mean wait with that of the pool as it is, under the same policy."""
    changed = [row for row in rows if "change" in row]
    base = next((row for row in rows if row["policy"] == changed[0]["policy"]), changed[0])
    if not base["jobs"]:
        return "None of its jobs could run on the pool as it is."
    outcomes = [
        f"{duration(row['mean_wait_s']) if row['jobs'] else 'endless'} with {row['change'].lower()}"
        for row in changed
    ]
    like = f" The nodes are like {run.node}." if run.more_nodes else ""
    return (
        f"On the pool as it is, the mean wait is {duration(base['mean_wait_s'])}. "
        f"It would be {listed(outcomes, max_items=len(outcomes))}.{like}"
    )


def _about_equal(one: float, other: float) -> bool:
    return duration(one) == duration(other) or math.isclose(one, other, rel_tol=0.01, abs_tol=1)


def _names(policies: Sequence[str]) -> str:
    return listed([named(policy).lower() for policy in policies])


def _notes(run: Replay, rows: Sequence[Row]) -> list[str]:
    notes = []
    if run.has_changes:
        notes.append("Each row has the same past jobs. It cannot know how demand would grow.")
    if run.pool and run.pool.cluster:
        notes.append("Jobs of other partitions are left out, also where they share its nodes.")
    if pool := run.pool:
        notes.append(
            f"The policy of {pool} is {_names([pool.policy])}."
            if pool.kind.places_jobs
            else f"{pool.kind.system} schedules {pool} by its own rules, not by these policies."
        )
    if run.days:
        notes.append(
            "The rows go by the nodes and quotas that the pool had on the day of the replay, "
            "with every node up. The jobs may have met others."
        )
        if unstarted := max(row["skipped"] for row in rows):
            notes.append(
                f"{counted(unstarted, 'job')} that really ran could not start on those, "
                "so the rows do not count the same jobs."
            )
    return [*notes, *(run.result or {}).get("notes", [])]


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        runs.cancel(get_object_or_404(LIGHT, pk=pk), by=user_of(request))
    return redirect("replay", pk)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    replays.delete(get_object_or_404(LIGHT, pk=pk), by=user_of(request))
    return redirect("replays")
