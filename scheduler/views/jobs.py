from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import user_of
from core.forms import refusals_shown_on
from core.pages import form_page, refusals_as_messages, submitted
from profiling.models import ProfileRun
from profiling.views.runs import at_a_glance
from scheduler import blocking, logs, sentences
from scheduler.access import may_manage, require_manager
from scheduler.executors import lease
from scheduler.forms import ChangeForm, LeaseForm, PriorityForm, SubmitForm
from scheduler.models import Job, Pool
from scheduler.services import jobs, submissions
from scheduler.views.table import job_table

OUTPUT_SHOWN = 64 * 1024


def listing(request: HttpRequest) -> HttpResponse:
    context = job_table(request, Job.objects.all(), usual_state="all")
    return render(request, "scheduler/jobs.html", context | {"pools": Pool.objects.all()})


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job.objects.described().prefetch_related("attempts"), pk=pk)
    manages = may_manage(user_of(request), job)
    context: dict[str, Any] = {
        "job": job,
        "manages": manages,
        "aged": job.effective_priority - job.priority,
        "expires_at": lease.expires_at(job),
        "events": job.events.select_related("by"),
    }
    if job.is_queued:
        position, roots = blocking.position(job), blocking.root_blockers(job)
        context["headline"] = sentences.why_it_waits(job, position, roots)
        context["aging"] = sentences.what_aging_will_do(job)
        context["steps"], context["skipped"] = blocking.chain(job)
    else:
        context["headline"] = sentences.how_it_goes(job, with_detail=manages)
        context |= at_a_glance(ProfileRun.objects.of_own_job(job.pk))
    if manages:
        context["environment"] = sorted(job.env.items())
        context["output"] = logs.as_on_a_terminal(logs.read(job, last=OUTPUT_SHOWN))
        context["is_cut"] = any(each.output_size > OUTPUT_SHOWN for each in job.attempts.all())
    return render(request, "scheduler/job.html", context)


def submit(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    pool = Pool.objects.filter(name=request.GET.get("pool", "").replace("\0", "")).first()
    initial = {"pool": pool.name if pool else "default"}
    if (copy := request.GET.get("copy", "")).isdecimal():
        original = get_object_or_404(Job, pk=copy[:20])
        require_manager(user, original)
        pool, initial = original.pool, _values(original)
    submissions.check_may_submit(user, [pool] if pool else [])
    is_lease = bool(pool and pool.is_lease)
    form = (LeaseForm if is_lease else SubmitForm)(submitted(request), initial=initial, user=user)
    if form.is_valid():
        with refusals_shown_on(form):
            [job] = submissions.submit([submissions.JobSpec(**form.cleaned_data)], by=user)
            return redirect(job)
    return form_page(
        request, form, heading="Ask for a lease" if is_lease else "Submit a job", button="Submit"
    )


def change(request: HttpRequest, pk: int) -> HttpResponse:
    job, user = get_object_or_404(Job, pk=pk), user_of(request)
    require_manager(user, job)
    if not job.is_queued:
        messages.error(request, "Only a queued job can be changed.")
        return redirect(job)
    form = ChangeForm(submitted(request), initial=_values(job), user=user)
    if form.is_valid():
        with refusals_shown_on(form):
            jobs.change(job, by=user, **form.cleaned_data)
            return redirect(job)
    return form_page(request, form, heading=f"Change {job}", button="Save")


@require_POST
def set_priority(request: HttpRequest, pk: int) -> HttpResponse:
    form = PriorityForm(request.POST)
    if form.is_valid():
        return act(request, pk, jobs.change, **form.cleaned_data)
    messages.error(request, f"Priority: {form.errors['priority'][0]}")
    return redirect("job", pk)


@require_POST
def resubmit(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        job, advised = get_object_or_404(Job, pk=pk), "advised" in request.POST
        return redirect(jobs.resubmit(job, by=user_of(request), advised=advised))
    return redirect("job", pk)


@require_POST
def act(request: HttpRequest, pk: int, service: Callable[..., None], **given: Any) -> HttpResponse:
    with refusals_as_messages(request):
        service(get_object_or_404(Job, pk=pk), by=user_of(request), **given)
    return redirect("job", pk)


def _values(job: Job) -> dict[str, Any]:
    return model_to_dict(job) | {"pool": job.pool.name}
