from typing import Any

from django.http import HttpRequest
from django.template.loader import render_to_string

from core.access import user_of
from core.paging import Paginator
from core.sharing import shared
from scheduler.models import Job, Pool
from scheduler.queries.access import audience
from scheduler.queries.filters import JobFilter

ROWS = 50


def job_table(
    request: HttpRequest, pool: Pool | None, *, default_state: str, default_count: int | None = None
) -> dict[str, Any]:
    """Return the context for `_job_table.html`, filtered, sorted and paged as the URL says."""
    viewer = user_of(request)
    jobs = Job.objects.filter(pool=pool) if pool else Job.objects.all()
    query = request.GET.copy()
    query["state"] = query.get("state") or default_state
    jobs = (
        jobs.in_display_order(pool)
        if query["state"] in ("active", "queued")
        else jobs.order_by("-id")
    )
    filters = JobFilter(query, jobs.listed().seen_by(viewer))

    def read() -> tuple[int, str]:
        paginator = Paginator(filters.qs, ROWS)
        if default_count is not None and not request.GET:
            paginator.count = default_count
        context = {"jobs": paginator.get_page(query.get("page")), "pool": pool}
        return paginator.count, render_to_string("scheduler/_job_rows.html", context)

    count, rows = shared(request, ("jobs", pool, query.urlencode(), audience(viewer)), read)
    page = Paginator(range(count), ROWS).get_page(query.get("page"))
    is_narrowed = any(query.get(name) for name in filters.filters.keys() - {"state", "sort"})
    return {"filters": filters.form, "page": page, "rows": rows, "is_narrowed": is_narrowed}
