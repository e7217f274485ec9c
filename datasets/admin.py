from django.contrib import admin

from core.admin import ServiceAdmin, service_action
from core.services import runs
from datasets import models
from datasets.services import corpora, evaluations


@admin.register(models.Dataset)
class DatasetAdmin(ServiceAdmin):
    list_display = ["name", "state", "token_type", "size", "owner", "path"]
    list_select_related = ["owner"]
    search_fields = ["name", "path"]
    exclude = ("contents", "shards")
    deferred_fields = ("contents",)
    actions = [
        service_action(evaluations.start_check, "Start a check"),
        service_action(corpora.accept, "Accept the file as it now is"),
        service_action(corpora.delete, "Delete, with its checks and any uploaded file"),
    ]

    def state(self, dataset: models.Dataset) -> str:
        return dataset.status.state.label


@admin.register(models.Survey, models.Check, models.Benchmark)
class DatasetRunAdmin(ServiceAdmin):
    list_display = ["id", "dataset", "state", "progress", "created_at"]
    list_filter = ["state"]
    search_fields = ["dataset__name"]
    deferred_fields = ("result",)
    actions = [service_action(runs.cancel, "Cancel")]
