from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.access import user_of
from core.paging import Paginator
from scheduler.models import Event, EventKind, Pool
from scheduler.queries.filters import EventFilter

ROWS = 50


def listing(request: HttpRequest) -> HttpResponse:
    """Show what happened to jobs and nodes, the latest first."""
    events = Event.objects.select_related("job__pool", "node", "pool", "by")
    events = events.defer("job__command", "job__env", "job__after").seen_by(user_of(request))
    filters = EventFilter(request.GET, events.order_by("-id"))
    page = Paginator(filters.qs, ROWS).get_page(request.GET.get("page"))
    for event in page:
        if event.job:
            event.job.redacted = event.redacted
    context = {"page": page, "filters": filters.form, "kinds": EventKind.choices}
    context["is_narrowed"] = any(request.GET.get(name) for name in filters.filters)
    return render(request, "scheduler/events.html", context | {"pools": Pool.objects.all()})
