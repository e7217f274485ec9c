"""The Usage page and its CSV."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from core import zones
from core.access import user_of
from core.downloads import csv_response
from scheduler.charts import usage as charts
from scheduler.forms.usage import UsageForm
from scheduler.models import Pool
from scheduler.queries.usage import reports
from scheduler.queries.usage.reports import GroupBy, Row

ROWS = 50


def page(request: HttpRequest) -> HttpResponse:
    form, pools = _form(request), Pool.objects.all()
    context: dict[str, Any] = {"form": form, "pools": pools, "groupings": GroupBy.choices}
    if not form.is_valid():
        return render(request, "scheduler/usage.html", context, status=400)
    given = form.cleaned_data
    group_by = GroupBy(given["group_by"])
    report = reports.of(user_of(request), given["period"], given["pool"], group_by, GroupBy.DAY)
    rows, days = report.rows[group_by], report.rows[GroupBy.DAY]
    resources = ["gpu"] * bool(report.total.gpu_hours) + ["cpu"] * bool(report.total.cpu_hours)
    context |= {
        "report": report,
        "group_by": group_by,
        "demo_pools": [each for each in pools if each.is_demo and given["pool"] in (None, each)],
        "page": Paginator(rows, ROWS).get_page(request.GET.get("page")),
        "by_day": [(f"{name}-days", name, charts.by_day(days, name)) for name in resources],
        "waits": charts.waits_by_day(days),
    }
    if resources and group_by != GroupBy.DAY:
        context["largest"] = charts.largest(rows, resources[0])
    return render(request, "scheduler/usage.html", context)


def download(request: HttpRequest) -> HttpResponseBase:
    if not (form := _form(request)).is_valid():
        return page(request)
    period, pool, group_by = (form.cleaned_data[name] for name in ("period", "pool", "group_by"))
    report = reports.of(user_of(request), period, pool, group_by)
    mark = "" if report.complete else "-partial"  # A file has no place for notes.
    name = f"usage-{period.since.date()}-to-{period.last_day}{mark}"
    return csv_response(f"{name}.csv", [(group_by, *Row._fields[1:]), *report.rows[group_by]])


def _form(request: HttpRequest) -> UsageForm:
    return UsageForm({"tz": zones.name_for(request)} | request.GET.dict())
