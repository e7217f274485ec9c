from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.text import Truncator

from core.access import user_of
from core.admin import ServiceAdmin, service_action
from core.services import runs
from scheduler import models
from scheduler.forecasting import replays
from scheduler.forms.accounts import UnixAccountForm
from scheduler.forms.pools import PoolAdminForm
from scheduler.models.pools import FIXED, SETTINGS
from scheduler.services import (
    arrays,
    jobs,
    maintenance,
    nodes,
    pools,
    quotas,
    reruns,
    rigs,
    running_jobs,
)


class EventInline(admin.TabularInline[models.Event, Any]):
    model = models.Event
    fields = ["at", "kind", "from_state", "to_state", "cause", "final", "by", "text"]


@admin.register(models.Pool)
class PoolAdmin(ServiceAdmin):
    list_display = ["name", "executor", "policy", "trusted", "cycled_at", "cycle_error"]
    list_filter = ["executor", "trusted"]
    search_fields = ["name"]
    form = PoolAdminForm
    fields = (*SETTINGS, "as_shown")
    actions = [service_action(pools.delete, "Delete, if it has no jobs")]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return FIXED if obj else ()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def save_model(self, request: HttpRequest, obj: models.Pool, form: Any, change: bool) -> None:
        if change:
            pools.change(obj, by=user_of(request), **form.changes)
        else:
            del form.cleaned_data["as_shown"]
            obj.pk = pools.create(by=user_of(request), **form.cleaned_data).pk

    def save_related(self, *args: Any, **kwargs: Any) -> None:
        """The service has stored the groups."""


@admin.register(models.Node)
class NodeAdmin(ServiceAdmin):
    list_display = ["name", "pool", "state", "drained", "cpus", "memory_mb", "gpus", "last_seen_at"]
    readonly_fields = [
        *("state", "drained", "drain_reason", "resumed_at", "suspect", "quarantined"),
        *("resetting_until", "confinement", "foreign_gpus"),
        *("is_root", "outdated", "listens", "last_seen_at"),
    ]
    list_filter = ["state", "drained", "quarantined", "suspect", "pool"]
    search_fields = ["name"]
    inlines = [EventInline]
    actions = [
        service_action(nodes.drain, "Drain"),
        service_action(nodes.resume, "Resume"),
        service_action(rigs.end_reset, "Report as ready"),
        service_action(nodes.remove, "Remove, and revoke its token"),
    ]


@admin.register(models.Job)
class JobAdmin(ServiceAdmin):
    list_display = [
        "id",
        "short_name",
        "state",
        "pool",
        "owner",
        "effective_priority",
        "submitted_at",
    ]
    list_filter = ["state", "final", "cause", "held", "preemptible", "pool"]
    list_select_related = ["pool", "owner"]
    search_fields = ["=id", "name", "owner__username", "=external__label"]
    inlines = [EventInline]
    actions = [
        service_action(jobs.cancel, "Cancel"),
        service_action(jobs.hold, "Hold"),
        service_action(jobs.release, "Release"),
        service_action(running_jobs.requeue, "Requeue"),
        service_action(reruns.resubmit, "Resubmit"),
        service_action(jobs.finish, "Finish lease"),
    ]

    @admin.display(description="name", ordering="name")
    def short_name(self, job: models.Job) -> str:
        return Truncator(job.name).chars(30)


@admin.register(models.ExternalJob)
class ExternalJobAdmin(ServiceAdmin):
    list_display = ["job", "cluster", "label", "account", "mirrored", "gone_at"]
    list_select_related = ["job__pool", "cluster"]
    list_filter = ["mirrored", "refused"]
    search_fields = ["=label"]


@admin.register(models.JobArray)
class JobArrayAdmin(ServiceAdmin):
    list_display = ["id", "first_job", "size", "cap"]
    actions = [
        service_action(arrays.cancel, "Cancel"),
        service_action(arrays.hold, "Hold"),
        service_action(arrays.release, "Release"),
        service_action(reruns.rerun_failed, "Run the failed ones again"),
    ]


@admin.register(models.Script)
class ScriptAdmin(ServiceAdmin):
    deferred_fields = ("command", "env")


@admin.register(models.Quota)
class QuotaAdmin(ServiceAdmin):
    list_display = ["__str__", "pool", *quotas.LIMITS]
    list_select_related = ["pool", "user", "group"]
    list_filter = ["pool"]
    actions = [service_action(quotas.remove, "Remove")]


@admin.register(models.Share)
class ShareAdmin(ServiceAdmin):
    list_display = ["user", "pool", "weight", "cpu_hours", "rank"]
    list_filter = ["pool"]


@admin.register(models.MaintenanceWindow)
class MaintenanceWindowAdmin(ServiceAdmin):
    list_display = ["reason", "pool", "nodes", "starts_at", "ends_at", "stop_jobs"]
    list_filter = ["pool"]
    actions = [service_action(maintenance.call_off, "Call off, or end now")]


@admin.register(models.FirstForecast)
class FirstForecastAdmin(ServiceAdmin):
    list_display = ["job_id", "pool", "made_at", "expected_s", "given"]
    list_filter = ["pool"]


@admin.register(models.LikelyForecast)
class LikelyForecastAdmin(ServiceAdmin):
    list_display = ["pool", "made_at", "took_s", "has_history"]
    deferred_fields = ("starts",)


@admin.register(models.Forecast)
class ForecastAdmin(ServiceAdmin):
    list_display = ["pool", "made_at", "took_s", "is_cut"]
    deferred_fields = ("starts", "notes")


@admin.register(models.JobForecast)
class JobForecastAdmin(ServiceAdmin):
    list_display = ["__str__", "pool", "state", "made_at", "took_s"]
    list_filter = ["state"]


@admin.register(models.Replay)
class ReplayAdmin(ServiceAdmin):
    list_display = ["id", "name", "state", "by", "created_at"]
    deferred_fields = ("trace", "result")
    actions = [service_action(runs.cancel, "Cancel"), service_action(replays.delete, "Delete")]


@admin.register(models.UnixAccount)
class UnixAccountAdmin(admin.ModelAdmin[models.UnixAccount]):
    form = UnixAccountForm
    list_display = ["user", "name"]
    search_fields = ["name", "user__username"]
    autocomplete_fields = ["user"]


@admin.register(models.Upload)
class UploadAdmin(ServiceAdmin):
    list_display = ["name", "owner", "size", "created_at"]
    exclude = ["archive"]
    deferred_fields = ("archive",)


@admin.register(models.JoinToken)
class JoinTokenAdmin(ServiceAdmin):
    list_display = ["id", "pool", "created_by", "created_at", "expires_at"]
    actions = [service_action(pools.revoke_join_token, "Revoke")]


@admin.register(models.Attempt)
class AttemptAdmin(ServiceAdmin):
    list_display = [
        "id",
        "job",
        "try_number",
        "node_name",
        "delivery",
        "stop_cause",
        "outcome",
        "cause",
        "ended_at",
    ]
    list_filter = ["delivery", "outcome"]
    search_fields = ["=job__id", "node_name"]


@admin.register(models.Reason)
class ReasonAdmin(ServiceAdmin):
    list_display = ["message", "pool", "scheduler", "code", "blocked_by_count"]
    list_filter = ["pool", "code"]
    exclude = models.Reason.LONG_FIELDS


@admin.register(models.Event)
class EventAdmin(ServiceAdmin):
    list_display = ["at", "kind", "job", "node", "to_state", "cause", "final", "by", "text"]
    list_select_related = ["job__pool", "node", "by"]
    list_filter = ["kind", "cause", "final", "pool"]
    ordering = ["-id"]


@admin.register(models.MoveCount)
class MoveCountAdmin(ServiceAdmin):
    list_display = ["pool", "from_state", "to_state", "cause", "final", "count"]
    list_filter = ["pool"]


admin.site.register([models.PoolChange, models.Wakeup], ServiceAdmin)


@admin.register(models.Submission)
class SubmissionAdmin(ServiceAdmin):
    list_display = ["key", "owner", "created_at"]


@admin.register(models.OutputChunk)
class OutputChunkAdmin(ServiceAdmin):
    list_display = ["id", "attempt", "start", "end"]


@admin.register(models.UsageRecord)
class UsageRecordAdmin(ServiceAdmin):
    list_display = ["id", "pool", "holder", "nodes", "start", "end", "cpu_s", "gpu_s"]
    list_filter = ["pool"]


@admin.register(models.UsageTotal)
class UsageTotalAdmin(ServiceAdmin):
    list_display = ["id", "pool", "by", "name", "start", "span_s", "cpu_s", "gpu_s"]
    list_filter = ["pool", "by"]


@admin.register(models.PoolHour)
class PoolHourAdmin(ServiceAdmin):
    list_display = ["start", "pool", "watched_s", "max_queued"]
    list_filter = ["pool"]
