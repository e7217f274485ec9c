"""The forms that submit and change a job, and the preview of its start."""

from typing import Any

from django.contrib import messages
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import user_of
from core.errors import REFUSALS, error_message
from core.forms import refusals_shown_on
from core.pages import posted_data
from scheduler.forecasting import job_forecasts
from scheduler.forecasting.estimates import StartEstimate
from scheduler.forms.jobs import ChangeForm, NoCommandForm, SubmitForm
from scheduler.models import Job, JobForecast, Pool
from scheduler.queries.access import require_manager
from scheduler.services import jobs, rules, submissions


def submit(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    pool = Pool.objects.filter(name=request.GET.get("pool", "").replace("\0", "")).first()
    initial: dict[str, Any] = {"pool": pool.name if pool else "default"}
    if (copy := request.GET.get("copy", "")).isdecimal():
        original = get_object_or_404(Job, pk=copy[:20])
        require_manager(user, original)
        pool = original.pool
        initial = _values(original) | {"priority": rules.allowed_priority(original, user)}
    rules.check_may_submit(user, [pool] if pool else [])
    kind = (pool or Pool()).kind
    form_class = SubmitForm if kind.runs_commands else NoCommandForm
    form = form_class(posted_data(request), initial=initial, user=user)
    if form.is_valid():
        with refusals_shown_on(form):
            [job] = submissions.submit([submissions.JobSpec(**form.cleaned_data)], by=user)
            return redirect(job)
    context = {"form": form, "heading": kind.submit_label, "button": "Submit", "has_preview": True}
    return render(request, "scheduler/job_form.html", context)


def change(request: HttpRequest, pk: int) -> HttpResponse:
    job, user = get_object_or_404(Job, pk=pk), user_of(request)
    require_manager(user, job)
    if not job.is_queued:
        messages.error(request, "Only a queued job can be changed.")
        return redirect(job)
    form = ChangeForm(posted_data(request), initial=_values(job), user=user)
    if form.is_valid():
        with refusals_shown_on(form):
            jobs.change(job, by=user, **form.cleaned_data)
            return redirect(job)
    back = job.get_absolute_url()
    context = {"form": form, "heading": f"Change {job}", "button": "Save", "back": back}
    return render(request, "scheduler/job_form.html", context)


@require_POST
def start_preview(request: HttpRequest) -> HttpResponse:
    form = SubmitForm(request.POST, user=user_of(request))
    if not form.is_valid():
        name, errors = next(iter(form.errors.items()))
        return _preview(request, refusal=f"{form[name].label}: {errors[0]}")
    given = form.cleaned_data
    # When it starts does not depend on the script, which may not have been typed yet.
    given["command"] = (
        (given["command"].strip() or "true") if given["pool"].kind.runs_commands else ""
    )
    try:
        job_forecast = job_forecasts.preview(submissions.JobSpec(**given), by=user_of(request))
    except REFUSALS as refusal:
        return _preview(request, refusal=error_message(refusal))
    return _preview(request, job_forecast=job_forecast)


def preview(request: HttpRequest, pk: int) -> HttpResponse:
    job_forecast = get_object_or_404(JobForecast, pk=pk, job=None, by=user_of(request))
    return _preview(
        request, job_forecast=job_forecast, estimate=StartEstimate.of_job_forecast(job_forecast)
    )


def _preview(request: HttpRequest, **context: Any) -> HttpResponse:
    return render(request, "scheduler/_preview.html", context)


def _values(job: Job) -> dict[str, Any]:
    array = "" if job.array_index is None else job.array_index
    return model_to_dict(job) | {"pool": job.pool.name, "array": array}
