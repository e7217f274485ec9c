from django.apps import AppConfig
from django.core import checks

from scheduler import executors
from scheduler.services import site_plugins


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        executors.load_builtin()
        checks.register(site_plugins.check)
