"""The page of one run, and the comparison of several."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from core.access import user_of
from core.charts import SERIES
from profiling import sentences, timelines
from profiling.charts.comparison import comparison
from profiling.charts.timelines import RunCharts, origin
from profiling.forms import ChartOptionsForm
from profiling.models import ProfileRun, ProfileRunQuerySet
from profiling.series.advice import better_request
from profiling.series.metrics import WHOLE_JOB, Metric
from profiling.services import summaries

STEPS_SHOWN = 50
MIN_CHARTED_S = 3
MAX_OVERVIEW_SAMPLES = 10_000
COMPARED = {
    "memory": ("Memory", Metric.MEMORY),
    "cpu": ("CPU", Metric.CPU),
    "read": ("Reading", Metric.READ),
    "write": ("Writing", Metric.WRITE),
    "gpu": ("GPU", Metric.GPU),
    "gpu-memory": ("GPU memory", Metric.GPU_MEMORY),
}


def overview_context(runs: ProfileRunQuerySet) -> dict[str, Any]:
    """Build the context for the overview of a run on its job's page."""
    store_fault = summaries.catch_up(runs)
    if (run := runs.prefetch_related("gaps").with_completeness().first()) is None:
        return {}
    if (run.last_sample or 0) - origin(run) < MIN_CHARTED_S:
        return _summary_context(run, store_fault)
    found = timelines.of(run, "step", "job", max_samples=MAX_OVERVIEW_SAMPLES)
    return _summary_context(run, store_fault) | {
        "charts": RunCharts(run, found.tables, "step"),
        "note": found.note,
    }


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    store_fault = summaries.catch_up(ProfileRun.objects.filter(pk=pk))
    run = get_object_or_404(
        ProfileRun.objects.seen_by(user_of(request)).with_steps_and_gaps(), pk=pk
    )
    view = ChartOptionsForm(request.GET)
    view.is_valid()
    by, start, end = (view.cleaned_data.get(name) for name in ("by", "start", "end"))
    is_zoomed = start is not None and end is not None and start < end
    between = (origin(run) + (start or 0), origin(run) + (end or 0)) if is_zoomed else None
    found = timelines.of(run, by or "step", "job", between=between)
    context = {
        "view": view,
        "is_zoomed": is_zoomed,
        "charts": RunCharts(run, found.tables, by or "step", between),
        "note": found.note,
        "steps": Paginator(run.ordered_steps, STEPS_SHOWN).get_page(request.GET.get("page")),
    }
    return render(request, "profiling/run.html", _summary_context(run, store_fault) | context)


def compare(request: HttpRequest) -> HttpResponse:
    ids = [int(each) for each in request.GET.getlist("run") if each.isdecimal() and len(each) < 19]
    chosen = ProfileRun.objects.seen_by(user_of(request)).filter(pk__in=ids[:SERIES])
    summaries.catch_up(chosen)
    runs, shown = list(chosen.with_completeness().order_by("pk")), request.GET.get("show", "")
    label, metric = COMPARED.get(shown, COMPARED["memory"])
    found = {
        run: timelines.of(run, "job", max_samples=timelines.MAX_SAMPLES // len(runs))
        for run in runs
    }
    tables = {run: each.tables[WHOLE_JOB] for run, each in found.items() if each.tables}
    context = {
        "runs": runs,
        "too_many": len(ids) > SERIES and SERIES,
        "choices": [(name, each) for name, (each, _) in COMPARED.items()],
        "label": label,
        "figure": comparison(tables, metric),
        "is_coarse": any(each.note for each in found.values()),
        "headline": sentences.describe_differences(runs),
    }
    return render(request, "profiling/compare.html", context)


def _summary_context(run: ProfileRun, store_fault: str) -> dict[str, Any]:
    advice = run.advice
    return {
        "run": run,
        "store_fault": store_fault,
        "used": sentences.describe_usage(run),
        "advice": advice,
        "better": sentences.request(better_request(advice)) if run.finished_at else "",
    }
