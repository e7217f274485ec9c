from django.contrib import admin

from core.admin import ServiceAdmin
from scheduler.models import KubernetesLink, KubernetesObject


@admin.register(KubernetesLink)
class LinkAdmin(ServiceAdmin):
    list_display = ["pool", "version", "has_workflows", "seen_at", "error"]


@admin.register(KubernetesObject)
class ObjectAdmin(ServiceAdmin):
    list_display = ["job_id", "pool", "kind", "namespace", "name", "followed", "unqueued", "stuck"]
    list_filter = ["kind", "followed", "unqueued", "pool"]
    search_fields = ["name", "=uid"]
