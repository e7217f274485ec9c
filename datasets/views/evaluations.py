from itertools import groupby
from typing import cast

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, refusals_as_messages
from core.services import runs
from datasets import charts
from datasets.forms import BenchmarkForm, DatasetCheckForm
from datasets.models import Benchmark, Check, Dataset
from datasets.services import corpora, evaluations


def start_check(request: HttpRequest, name: str) -> HttpResponse:
    dataset, form = get_object_or_404(Dataset, name=name), DatasetCheckForm(posted_data(request))
    corpora.require_manager(user_of(request), dataset)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(evaluations.start_check(dataset, by=user_of(request), **form.options()))
    return form_page(request, form, heading=f"Check {dataset}", button="Check", back=dataset)


def start_benchmark(request: HttpRequest, name: str) -> HttpResponse:
    dataset, form = get_object_or_404(Dataset, name=name), BenchmarkForm(posted_data(request))
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(
                evaluations.start_benchmark(dataset, by=user_of(request), **form.cleaned_data)
            )
    return form_page(
        request, form, heading=f"Benchmark the loader on {dataset}", button="Start", back=dataset
    )


def check(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Check, pk=pk)
    result = run.result or {}
    findings, pairs = result.get("checks", []), result.get("overlaps", [])
    claims = [each["claim"] for each in findings]
    findings = sorted(findings, key=lambda each: claims.index(each["claim"]))
    by_claim = [(claim, list(own)) for claim, own in groupby(findings, lambda each: each["claim"])]
    context = {
        "run": run,
        "dataset": run.dataset,
        "claims": [(claim, all(each["passed"] for each in own), own) for claim, own in by_claim],
        "faults": [each for each in findings if not each["passed"]],
        "has_overlap": any([*result.get("overlap", {}).values(), *(e["share"] for e in pairs)]),
    }
    return render(request, "datasets/check.html", context)


def benchmark(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Benchmark, pk=pk)
    context: dict[str, object] = {"run": run, "dataset": run.dataset}
    if run.result:
        context["figure"] = charts.sweep(run)
    return render(request, "datasets/benchmark.html", context)


@require_POST
def cancel(request: HttpRequest, pk: int, model: type[Check | Benchmark]) -> HttpResponse:
    run = cast(Check | Benchmark, get_object_or_404(model, pk=pk))
    with refusals_as_messages(request):
        runs.cancel(run, by=user_of(request))
    return redirect(run)
