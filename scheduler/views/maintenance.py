"""A pool's maintenance windows."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, refusals_as_messages
from core.words import counted
from scheduler.forms.maintenance import WindowForm
from scheduler.models import Job, MaintenanceWindow, Pool
from scheduler.queries.maintenance import overlapping_jobs
from scheduler.services import maintenance

MAX_JOBS, MAX_PAST = 20, 10


def listing(request: HttpRequest, name: str) -> HttpResponse:
    pool, jobs = get_object_or_404(Pool, name=name), Job.objects.listed().seen_by(user_of(request))
    to_come = pool.maintenance_windows.not_over()
    overlaps = [(window, overlapping_jobs(window)) for window in to_come]
    context = {
        "pool": pool,
        "windows": [(w, jobs.in_order_of(ids[:MAX_JOBS]), len(ids)) for w, ids in overlaps],
        "past": pool.maintenance_windows.exclude(pk__in=to_come).reverse()[:MAX_PAST],
    }
    return render(request, "scheduler/maintenance.html", context)


def create(request: HttpRequest, name: str) -> HttpResponse:
    require_admin(user_of(request), "announce maintenance")
    pool, form = get_object_or_404(Pool, name=name), WindowForm(posted_data(request))
    if form.is_valid():
        with refusals_shown_on(form):
            window = maintenance.create(by=user_of(request), pool=pool, **form.given())
            if count := pool.jobs.queued().filter(time_limit_s=None).count():
                text = "cannot start on its nodes until it is over, for want of a time limit"
                messages.warning(request, f"{counted(count, 'queued job')} {text}.")
            return redirect(window)
    heading, back = f"Announce maintenance of {pool}", MaintenanceWindow(pool=pool)
    return form_page(request, form, heading=heading, button="Announce", back=back)


def change(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "change a maintenance window")
    window = get_object_or_404(MaintenanceWindow, pk=pk)
    form = WindowForm(posted_data(request), instance=window)
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(maintenance.change(window, by=user_of(request), **form.changes))
    heading = f"Change maintenance of {window.pool}"
    return form_page(request, form, heading=heading, button="Save", back=window)


@require_POST
def call_off(request: HttpRequest, pk: int) -> HttpResponse:
    window = get_object_or_404(MaintenanceWindow, pk=pk)
    with refusals_as_messages(request):
        maintenance.call_off(window, by=user_of(request))
    return redirect(window)
