from django.contrib import admin

from core.admin import ServiceAdmin, service_action
from core.services import runs
from scheduler.models import Cluster, Discovery, ExternalTry


@admin.register(Cluster)
class ClusterAdmin(ServiceAdmin):
    list_display = ["__str__", "version", "conf", "seen_at", "error", "history_until"]


@admin.register(Discovery)
class DiscoveryAdmin(ServiceAdmin):
    list_display = ["id", "conf", "state", "by", "created_at"]
    actions = [service_action(runs.cancel, "Cancel")]


@admin.register(ExternalTry)
class ExternalTryAdmin(ServiceAdmin):
    list_display = ["job_id", "started_at", "ended_at", "hosts", "cpus", "gpus"]
