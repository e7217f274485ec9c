"""The page that confirms a hold, a release or a cancel of all jobs in a list."""

from django.contrib import messages
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from core.access import user_of
from core.words import counted
from scheduler.models import Job
from scheduler.queries.filters import JobFilter
from scheduler.services import bulk

DONE = {"hold": "Held", "release": "Released", "cancel": "Cancelled"}
SHOWN = 10


def confirm(request: HttpRequest, action: bulk.Action) -> HttpResponse:
    user, back = user_of(request), f"{reverse('jobs')}?{request.GET.urlencode()}"
    filters = JobFilter(request.GET, Job.objects.seen_by(user))
    if not filters.is_valid():  # The list ignores a bad filter, which here would widen the action.
        messages.error(request, f"Nothing was done: the filter “{min(filters.errors)}” is wrong.")
        return redirect(back)
    if request.method == "POST":
        # Those that were submitted since were not in the question.
        newest = request.POST.get("newest", "")[:18]
        asked_about = filters.qs.filter(pk__lte=int(newest) if newest.isdecimal() else 0)
        count = bulk.apply(action, asked_about, by=user)
        messages.success(request, f"{DONE[action]} {counted(count, 'job')}.")
        return redirect(back)
    chosen = bulk.affected(action, filters.qs, user)
    context = {
        "action": action,
        "back": back,
        "jobs": chosen.listed().order_by("pk")[:SHOWN],
        "running": chosen.running().count(),
        **chosen.aggregate(
            count=Count("pk"), newest=Max("pk"), owners=Count("owner", distinct=True)
        ),
    }
    return render(request, "scheduler/bulk.html", context)
