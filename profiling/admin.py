from typing import Any

from django.contrib import admin

from core.admin import ServiceAdmin, service_action
from core.services import runs
from profiling import models
from profiling.services import writers

STEP_COLUMNS = ("step", "tasks", "samples", "peak_rss_kib", "peak_memory_kib", "cpu_time_s")


class StepInline(admin.TabularInline[models.StepSummary, Any]):
    model = models.StepSummary
    fields = STEP_COLUMNS


@admin.register(models.ProfileRun)
class ProfileRunAdmin(ServiceAdmin):
    list_display = ["job", "cluster", "user", "outcome", "samples", "cpu_efficiency", "started_at"]
    search_fields = ["=job", "=cluster", "=user", "=sluid"]
    inlines = [StepInline]


@admin.register(models.PrivateCluster)
class PrivateClusterAdmin(ServiceAdmin):
    list_display = ["name"]


@admin.register(models.StepSummary)
class StepSummaryAdmin(ServiceAdmin):
    list_display = ["id", "run", *STEP_COLUMNS]


@admin.register(models.Window)
class WindowAdmin(ServiceAdmin):
    list_display = ["id", "run", "start", "samples"]
    deferred_fields = ("digest", "detail", "moments")


@admin.register(models.Tally)
class TallyAdmin(ServiceAdmin):
    list_display = ["run", "until"]
    deferred_fields = ("digest",)


@admin.register(models.Arrival)
class ArrivalAdmin(ServiceAdmin):
    list_display = ["id", "run", "start"]


@admin.register(models.Gap)
class GapAdmin(ServiceAdmin):
    list_display = ["start", "end", "run", "cause"]
    ordering = ["-id"]


@admin.register(models.WriteToken)
class WriteTokenAdmin(ServiceAdmin):
    list_display = ["__str__", "created_by", "created_at", "last_used_at"]
    actions = [service_action(writers.revoke, "Revoke")]


@admin.register(models.ProfileImport)
class ProfileImportAdmin(ServiceAdmin):
    list_display = ["name", "cluster", "state", "progress", "by", "created_at"]
    list_filter = ["state"]
    actions = [service_action(runs.cancel, "Cancel")]
