from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, QueryDict

from core.access import user_of
from core.paging import Paginator
from scheduler.models import ACTIVE, Job, Pool
from scheduler.queries.array_folds import MAX_JOBS_FOLDED, Folded, fold_arrays
from scheduler.queries.filters import JobFilter
from scheduler.views.job_rows import rows_of

ROWS = 50
RARE_FILTERS = (
    *("node", "name", "ids", "meta", "since", "until", "active_since"),
    *("started_since", "started_until", "finished_since", "finished_until"),
)
"""These have no control of their own, and show only while the URL has them."""
UNFOLDING_FILTERS = ("array", "ids")
"""These ask for particular jobs, so each gets a row."""


def job_table(
    request: HttpRequest, pool: Pool | None, *, default_state: str, default_count: int | None = None
) -> dict[str, Any]:
    """Return the context for `_job_table.html`, filtered, sorted and paged as the URL says."""
    viewer = user_of(request)
    jobs = Job.objects.filter(pool=pool) if pool else Job.objects.all()
    query = request.GET.copy()
    query["state"] = query.get("state") or default_state
    is_queue = query["state"] in ("active", "queued")
    jobs = jobs.in_display_order(pool) if is_queue else jobs.order_by("-id")
    filters = JobFilter(query, jobs.listed().seen_by(viewer))
    matching = filters.qs
    is_unfolded = any(filters.form.cleaned_data.get(n) not in (None, []) for n in UNFOLDING_FILTERS)
    job_count = matching.count() if default_count is None or request.GET else default_count
    is_long = not is_queue and job_count > MAX_JOBS_FOLDED
    folded = Folded(matching, {}) if is_unfolded else fold_arrays(matching, only_newest=is_long)
    paginator = Paginator(folded.rows, ROWS)
    # Jobs may have ended between the two counts.
    paginator.count = max(job_count - folded.jobs_hidden, len(folded.folds))
    page = paginator.get_page(query.get("page"))
    is_narrowed = any(query.get(name) for name in filters.filters.keys() - {"state", "sort"})
    return {
        "filters": filters.form,
        "rare_filters": RARE_FILTERS,
        "page": page,
        "rows": rows_of(page, folded.folds, viewer),
        "job_count": job_count,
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
