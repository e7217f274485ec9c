from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.access import user_of
from core.paging import Paginator
from profiling import ranking
from profiling.charts.waste import bars
from profiling.filters import ProfileFilter
from profiling.models import ProfileRun
from profiling.services import summaries

ROWS = 50
TOP_N = 20
PERIODS = {
    "1": "the last day",
    "7": "the last 7 days",
    "30": "the last 30 days",
    "365": "the last year",
}


def listing(request: HttpRequest) -> HttpResponse:
    store_fault = summaries.catch_up_lists()
    runs = ProfileRun.objects.seen_by(user_of(request)).with_completeness()
    filters = ProfileFilter(request.GET, runs.defer("signs").order_by("-id"))
    context = {
        "store_fault": store_fault,
        "filters": filters.form,
        "page": Paginator(filters.qs, ROWS).get_page(request.GET.get("page")),
        "is_filtered": any(request.GET.get(name) for name in filters.filters if name != "sort"),
        "shares": {"0.2": "under 20%", "0.5": "under 50%"},
    }
    return render(request, "profiling/list.html", context)


def waste(request: HttpRequest) -> HttpResponse:
    days = chosen if (chosen := request.GET.get("days", "")) in PERIODS else "30"
    name = chosen if (chosen := request.GET.get("of", "")) in ranking.RESOURCES else "cpu"
    store_fault = summaries.catch_up_lists()
    seen = ProfileRun.objects.seen_by(user_of(request))
    runs = ProfileFilter(request.GET.dict() | {"days": days}, seen).qs
    resource = ranking.RESOURCES[name]
    users: list[dict[str, Any]] = [
        each | {"user": each["shown_user"] or "anonymous"}
        for each in ranking.by_user(runs, name)
        if each[name]
    ]
    context = {
        "store_fault": store_fault,
        "resources": ranking.RESOURCES,
        "resource": resource,
        "periods": PERIODS,
        "days": days,
        "period": PERIODS[days],
        "total": sum(each[name] for each in users),
        "users": [each | {"idle": each[name]} for each in users[:TOP_N]],
        "figure": bars([(each["user"], each[name]) for each in users[:10]], resource.unit),
        "runs": ranking.by_job(runs.with_completeness(), name)[:TOP_N],
    }
    return render(request, "profiling/waste.html", context)
