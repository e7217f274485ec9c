from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, QueryDict

from core.access import user_of
from core.paging import Paginator
from scheduler.models import ACTIVE, Job, Pool
from scheduler.queries.filters import JobFilter

ROWS = 50
RARE_FILTERS = (
    *("node", "name", "ids", "meta", "since", "until", "active_since"),
    *("started_since", "started_until", "finished_since", "finished_until"),
)
"""These have no control of their own, and show only while the URL has them."""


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
    paginator = Paginator(filters.qs, ROWS)
    if default_count is not None and not request.GET:
        paginator.count = default_count
    is_narrowed = any(query.get(name) for name in filters.filters.keys() - {"state", "sort"})
    return {
        "filters": filters.form,
        "rare_filters": RARE_FILTERS,
        "page": paginator.get_page(query.get("page")),
        "is_narrowed": is_narrowed,
        "selection": _selection(query, pool),
    }


def _selection(query: QueryDict, pool: Pool | None) -> str | None:
    """Return the query by which the buttons under the table act, if its jobs can be acted on."""
    if (pool and pool.read_only) or query["state"] not in ("all", "active", *ACTIVE):
        return None
    kept = {
        name: query[name] for name in JobFilter.base_filters.keys() - {"sort"} if query.get(name)
    }
    return urlencode(sorted((kept | {"pool": pool.name} if pool else kept).items()))
