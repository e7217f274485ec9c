"""The forms that submit and change a job, and the preview of its start."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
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
from scheduler.forms.jobs import DEFAULT_POOL, ChangeForm, JobForm, NoCommandForm, SubmitForm
from scheduler.models import Job, JobForecast, Pool
from scheduler.queries.access import require_manager
from scheduler.sbatch import directives
from scheduler.sbatch.request import with_default_output
from scheduler.services import array_indexes, jobs, rules, sbatch_jobs, submissions
from scheduler.services.job_spec import STORED
from shunter.common.uploads import reuse_warning


def submit(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    pool = Pool.objects.filter(name=request.GET.get("pool", "").replace("\0", "")).first()
    initial: dict[str, Any] = {"pool": pool.name if pool else DEFAULT_POOL}
    original = None
    if (copy := request.GET.get("copy", "")).isdecimal():
        original = get_object_or_404(Job, pk=copy[:20])
        require_manager(user, original)
        pool = original.pool
        initial = _copied(original) | {"priority": rules.allowed_priority(original, user)}
    rules.check_may_submit(user, [pool] if pool else [])
    kind = (pool or Pool()).kind
    form_class = SubmitForm if kind.runs_commands else NoCommandForm
    form = form_class(posted_data(request), initial=initial, user=user)
    if original and original.upload:
        del form.fields["workdir"]
        form.fields["command"].help_text = reuse_warning(original.upload)
    if form.is_valid():
        with refusals_shown_on(form):
            given = form.given() | _unshown(original, form)
            [(spec, warnings)] = sbatch_jobs.read_all([given], by=user_of(request))
            [job] = submissions.submit([spec], by=user)
            for warning in warnings:
                messages.warning(request, warning)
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
            jobs.change(job, by=user, **form.changes)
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
    given = form.given()
    # When it starts does not depend on the script, which may not have been typed yet.
    script = given.get("command", "")
    given["command"] = (script if script.strip() else "true") * given["pool"].kind.runs_commands
    try:
        [(spec, warnings)] = sbatch_jobs.read_all([given], by=user_of(request))
        job_forecast = job_forecasts.preview(spec, by=user_of(request))
    except REFUSALS as refusal:
        return _preview(request, refusal=error_message(refusal))
    indexes = spec.array and array_indexes.read(spec.array, limit=settings.SHUNTER_MAX_SUBMISSION)
    reading = {"spec": spec, "warnings": warnings, "indexes": indexes and indexes.numbers}
    return _preview(request, job_forecast=job_forecast, **reading)


def preview(request: HttpRequest, pk: int) -> HttpResponse:
    job_forecast = get_object_or_404(JobForecast, pk=pk, job=None, by=user_of(request))
    return _preview(
        request, job_forecast=job_forecast, estimate=StartEstimate.of_job_forecast(job_forecast)
    )


def _preview(request: HttpRequest, **context: Any) -> HttpResponse:
    context["is_first"] = request.method == "POST"
    return render(request, "scheduler/_preview.html", context)


def _copied(job: Job) -> dict[str, Any]:
    """Return the form's values for a copy. What its script asks is left to the script."""
    values = _values(job)
    if not job.sbatch:
        return values | {"launch": job.launch if job.runs_once else ""}
    lines = with_default_output(directives.read(job.command).options, is_array=bool(job.array_id))
    values["sbatch"] = {name: to for name, to in job.sbatch.items() if lines.get(name) != to}
    with suppress(ValidationError):
        again = {"pool": job.pool, "command": job.command, "sbatch": values["sbatch"]}
        assert job.owner
        [(spec, _)] = sbatch_jobs.read_all([again], by=job.owner)
        same = (name for name in STORED if getattr(spec, name) == getattr(job, name))
        for name in set(same) - again.keys():
            del values[name]
    return values


def _unshown(original: Job | None, form: JobForm) -> dict[str, Any]:
    """Return what a copy keeps of its original though the form has no field for it."""
    if original is None:
        return {}
    kept: dict[str, Any] = {"umask": original.umask, "rlimits": original.rlimits}
    kept |= {name: to for name in ("upload", "mail_type") if (to := getattr(original, name))}
    waits_alike = all(
        form.cleaned_data.get(n) == getattr(original, n) for n in ("after", "after_outcome")
    )
    return kept | {"conditions": original.conditions} if waits_alike else kept


def _values(job: Job) -> dict[str, Any]:
    array = "" if job.array_index is None else job.array_index
    return model_to_dict(job) | {"pool": job.pool.name, "array": array}
