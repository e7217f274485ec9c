from django.contrib import admin

from core.admin import ServiceAdmin, service_action
from core.services import runs
from topology import models, services


@admin.register(models.Topology)
class TopologyAdmin(ServiceAdmin):
    list_display = ["name", "owner"]
    search_fields = ["name"]
    actions = [service_action(services.delete, "Delete, with every revision and check")]


@admin.register(models.Revision)
class RevisionAdmin(ServiceAdmin):
    list_display = ["topology", "number", "kind", "format", "node_count", "by", "created_at"]
    search_fields = ["topology__name"]
    actions = [service_action(services.start_check, "Start a route check")]


@admin.register(models.RouteCheck)
class RouteCheckAdmin(ServiceAdmin):
    list_display = [
        "id",
        "revision",
        "state",
        "passed",
        "slurm_version",
        "tree_width",
        "created_at",
    ]
    list_filter = ["state", "passed"]
    exclude = deferred_fields = models.RouteCheck.LONG_FIELDS
    actions = [service_action(runs.cancel, "Cancel")]


@admin.register(models.WhatIf)
class WhatIfAdmin(ServiceAdmin):
    list_display = ["id", "route_check_id", "state", "progress", "created_at"]
    list_filter = ["state"]
    exclude = deferred_fields = ("result",)
    actions = [service_action(runs.cancel, "Cancel")]
