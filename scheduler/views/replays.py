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
from scheduler.charts.replays import named, wait_curves
from scheduler.forecasting import replays
from scheduler.forms.pools import ReplayForm
from scheduler.models import Replay
from scheduler.views import sentences

ROWS = 20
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
        rows = [row | {"label": named(row["policy"])} for row in run.result["rows"]]
        context |= {"rows": rows, "curves": wait_curves(rows)}
        context["headline"] = sentences.what_the_replay_found(rows)
    return render(request, "scheduler/replay.html", context)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        runs.cancel(get_object_or_404(LIGHT, pk=pk), by=user_of(request))
    return redirect("replay", pk)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    replays.delete(get_object_or_404(LIGHT, pk=pk), by=user_of(request))
    return redirect("replays")
