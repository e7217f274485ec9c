"""The forms for a running job: its time limit, and a signal."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from core.access import user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data
from scheduler.forms.running_jobs import SignalForm, TimeLimitForm
from scheduler.models import Job
from scheduler.queries.access import require_manager
from scheduler.services import running_jobs, time_limits


def change_limit(request: HttpRequest, pk: int) -> HttpResponse:
    """An admin sees whom a longer limit delays, and then confirms it."""
    job, user = get_object_or_404(Job, pk=pk), user_of(request)
    require_manager(user, job)
    form = TimeLimitForm(posted_data(request), initial={"time_limit_s": job.time_limit_s})
    button = "Save"
    if form.is_valid():
        with refusals_shown_on(form):
            wanted = form.cleaned_data["time_limit_s"]
            costs = (
                [] if form.is_confirmed else time_limits.check(job, by=user, time_limit_s=wanted)
            )
            if not costs:
                time_limits.change(job, by=user, time_limit_s=wanted)
                return redirect(job)
            for cost in costs:
                messages.warning(request, f"{cost}.")
            form, button = form.to_confirm(), "Extend it all the same"
    return form_page(request, form, heading=f"Time limit of {job}", button=button, back=job)


def signal(request: HttpRequest, pk: int) -> HttpResponse:
    job, user = get_object_or_404(Job, pk=pk), user_of(request)
    require_manager(user, job)
    form = SignalForm(posted_data(request))
    if form.is_valid():
        with refusals_shown_on(form):
            running_jobs.signal(job, by=user, **form.cleaned_data)
            return redirect(job)
    return form_page(request, form, heading=f"Signal {job}", button="Send", back=job)
