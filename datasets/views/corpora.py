from collections.abc import Callable

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import may_manage, user_of
from core.forms import refusals_shown_on
from core.middleware import takes_uploads
from core.pages import form_page, posted_data, refusals_as_messages
from datasets import batches, charts, dependants
from datasets.forms import BatchForm, RegisterForm, ReplaceForm
from datasets.models import Dataset
from datasets.services import corpora

ROWS = 50
RUNS_SHOWN = 8
SHARDS_SHOWN = 10
BENCHMARKS_DRAWN = 100


def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(Dataset.objects.select_related("owner"), ROWS).get_page(
        request.GET.get("page")
    )
    return render(request, "datasets/list.html", {"page": page})


@takes_uploads
def register(request: HttpRequest) -> HttpResponse:
    roots = settings.SHUNTER_DATASET_ROOTS
    form = RegisterForm(posted_data(request), request.FILES or None, roots=roots)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(corpora.register(by=user_of(request), **form.cleaned_data))
    return form_page(request, form, heading="Register a corpus", button="Register", back="datasets")


@takes_uploads
def replace(request: HttpRequest, name: str) -> HttpResponse:
    dataset = get_object_or_404(Dataset, name=name)
    corpora.require_manager(user_of(request), dataset)
    form = ReplaceForm(posted_data(request), request.FILES or None)
    if form.is_valid():
        with refusals_shown_on(form):
            corpora.replace(dataset, by=user_of(request), **form.cleaned_data)
            return redirect(dataset)
    heading = f"Replace the file of {dataset}"
    return form_page(request, form, heading=heading, button="Replace", back=dataset)


def detail(request: HttpRequest, name: str) -> HttpResponse:
    dataset = get_object_or_404(Dataset, name=name)
    benchmarks = list(dataset.benchmarks.all()[:BENCHMARKS_DRAWN])
    context = {
        "dataset": dataset,
        "manages": may_manage(user_of(request), dataset),
        "shards": Paginator(dataset.described_shards(), SHARDS_SHOWN).get_page(
            request.GET.get("page")
        ),
        "survey": dataset.surveys.first(),
        "histogram": charts.histogram(dataset),
        "checks": dataset.checks.all()[:RUNS_SHOWN],
        "benchmarks": benchmarks[:RUNS_SHOWN],
        "history": charts.history(benchmarks),
        "is_history_cut": len(benchmarks) == BENCHMARKS_DRAWN,
        "benchmarks_drawn": BENCHMARKS_DRAWN,
        "job_count": dependants.jobs_by_owner(name).total(),
    }
    return render(request, "datasets/dataset.html", context)


def batch(request: HttpRequest, name: str) -> HttpResponse:
    dataset, found = get_object_or_404(Dataset, name=name), None
    form = BatchForm(request.GET.dict(), dataset)
    if form.is_valid():
        with refusals_shown_on(form):
            found = batches.batch(dataset, **form.cleaned_data)
    context = {"dataset": dataset, "form": form, "batch": found, "arguments": form.cleaned_data}
    return render(request, "datasets/batch.html", context | {"max_tokens": batches.MAX_TOKENS})


@require_POST
def act(request: HttpRequest, name: str, service: Callable[..., None]) -> HttpResponse:
    with refusals_as_messages(request):
        service(get_object_or_404(Dataset, name=name), by=user_of(request))
    return redirect(Dataset.objects.filter(name=name).first() or "datasets")
