from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import may_manage, user_of
from core.pages import refusals_as_messages
from profiling.models import ProfileRun
from profiling.views.runs import overview_context
from scheduler.charts.placement import on_the_switches
from scheduler.forecasting import job_forecasts
from scheduler.forecasting.estimates import LikelyStart, StartEstimate
from scheduler.forms.jobs import PartForm
from scheduler.models import Job, JobArray, Pool, Share
from scheduler.models.queue_order import share_rank
from scheduler.queries import attributes, blockers, logs, run_times
from scheduler.services import arrays, dependants, jobs, reruns, rigs
from scheduler.views import sentences
from scheduler.views.table import job_table
from shunter.common.uploads import reuse_warning

OUTPUT_SHOWN = 64 * 1024
RIGS_SHOWN = 16


def listing(request: HttpRequest) -> HttpResponse:
    context = job_table(request, None, default_state="all")
    return render(request, "scheduler/jobs.html", context | {"pools": Pool.objects.all()})


def detail(request: HttpRequest, pk: int) -> HttpResponse:
    viewer = user_of(request)
    seen = Job.objects.described().seen_by(viewer)
    job = get_object_or_404(seen.prefetch_related("attempts"), pk=pk)
    manages = may_manage(viewer, job) and not job.is_mirrored
    context: dict[str, Any] = {
        "job": job,
        "manages": manages,
        "aged": job.effective_priority - job.priority,
        "expires_at": job.pool.kind.expires_at(job),
        "events": job.events.select_related("by").seen_by(viewer),
    }
    if job.is_queued:
        context |= _waiting(job, viewer, manages=manages)
    else:
        context["likely_end"] = run_times.likely_end(job)
        context["network"] = on_the_switches(job)
        context["headline"] = sentences.how_it_goes(job, with_detail=manages)
        context |= overview_context(ProfileRun.objects.of_jobs([job.pk]).seen_by(viewer))
    if manages:
        context["may_report_rigs"] = not rigs.why_not_reportable(job)
        described = [pair for pair in (attributes.of_lease(job) or {}).items() if pair[1]]
        context["rig_attributes"] = sorted(described)[:RIGS_SHOWN]
        context["environment"] = sorted(job.env.items())
        context["output"] = logs.as_on_a_terminal(logs.read(job, last=OUTPUT_SHOWN))
        context["is_cut"] = any(each.output_size > OUTPUT_SHOWN for each in job.attempts.all())
    return render(request, "scheduler/job.html", context)


@require_POST
def change_part(request: HttpRequest, pk: int) -> HttpResponse:
    """Set a priority, or apply a suggestion, whose change is in the URL: buttons share one form."""
    form = PartForm(request.GET or request.POST)
    if form.is_valid():
        return act(request, pk, jobs.change, **form.cleaned_data)
    for name, errors in form.errors.items():
        messages.error(request, f"{form[name].label}: {errors[0]}")
    return redirect("job", pk)


@require_POST
def cancel_array(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        arrays.cancel(get_object_or_404(JobArray, jobs=pk), by=user_of(request))
    return redirect("job", pk)


@require_POST
def resubmit(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        job, advised = get_object_or_404(Job, pk=pk), "advised" in request.POST
        new = reruns.resubmit(job, by=user_of(request), advised=advised)
        if new.priority != job.priority:
            text = f"Its priority is {new.priority}, the most that you may ask for in {new.pool}."
            messages.warning(request, text)
        if new.upload:
            messages.warning(request, reuse_warning(new.upload))
        return redirect(new)
    return redirect("job", pk)


@require_POST
def act(
    request: HttpRequest, pk: int, service: Callable[..., object], **given: Any
) -> HttpResponse:
    with refusals_as_messages(request):
        service(get_object_or_404(Job, pk=pk), by=user_of(request), **given)
    return redirect("job", pk)


def _waiting(job: Job, viewer: User, *, manages: bool) -> dict[str, Any]:
    position, roots = blockers.position(job), blockers.root_blockers(job)
    is_stuck = job.reason is not None and job.reason.code == "dependency_never"
    steps, skipped = blockers.chain(job, viewer)
    context = {
        "headline": sentences.why_it_waits(job, position, roots),
        "came_back": sentences.why_it_came_back(job),
        "aging": sentences.what_aging_will_do(job),
        "quote": job.pool.kind.quote(job.reason.figures) if job.reason else "",
        "steps": steps,
        "reruns": manages and is_stuck and sorted(dependants.latest_reruns(job).values()),
        "skipped": skipped,
        "likely": LikelyStart.of(job),
        "estimate": StartEstimate.of(job, job_forecasts.of(job) if manages else None),
    }
    if not job.pool.fair_share or job.redacted or job.external_job:
        return context
    share = job.pool.shares.filter(user=job.owner).first() or Share()
    tier = job.pool.jobs.in_line().filter(effective_priority=job.effective_priority)
    lighter = tier.alias(rank=share_rank(job.pool)).filter(rank__lt=share.rank)
    return context | {"share": share, "lighter": lighter.values("owner").distinct().count()}
