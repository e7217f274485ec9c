from importlib import import_module

from django.apps import AppConfig
from django.core import checks

from datasets import dependants
from scheduler import executors
from scheduler.services import site_plugins


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        executors.load_builtin()
        checks.register(site_plugins.check)
        # Models cannot be imported until the apps are ready.
        queries = import_module("scheduler.queries.dataset_jobs")
        dependants.register(queries.unfinished_by_owner)
