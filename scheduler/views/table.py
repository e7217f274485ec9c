from typing import Any

from django.db.models import F
from django.http import HttpRequest

from core.access import user_of
from core.paging import Paginator
from scheduler.filters import JobFilter
from scheduler.models import Job, Pool
from scheduler.models.jobs import turn_order

ROWS = 50


def job_table(request: HttpRequest, pool: Pool | None, *, usual_state: str) -> dict[str, Any]:
    """The context for `_job_table.html`, filtered, sorted and paged as the URL says."""
    jobs = Job.objects.filter(pool=pool) if pool else Job.objects.all()
    query = request.GET.copy()
    query["state"] = query.get("state") or usual_state
    if query["state"] in ("active", "queued"):
        # Running jobs, then the line in its order, then the jobs that are set aside.
        in_line = F("reason__in_line").desc(nulls_first=True)
        jobs = jobs.order_by("-state", in_line, *turn_order(pool or Pool()))
    else:
        jobs = jobs.order_by("-id")
    filters = JobFilter(query, jobs.listed().seen_by(user_of(request)))
    page = Paginator(filters.qs, ROWS).get_page(query.get("page"))
    return {"filters": filters.form, "page": page}
