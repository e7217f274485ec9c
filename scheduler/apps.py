from django.apps import AppConfig
from django.core import checks

from scheduler.services import site_plugins


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        checks.register(site_plugins.check)
