from django.apps import AppConfig
from django.core import checks

from scheduler import plugins


class SchedulerConfig(AppConfig):
    name = "scheduler"

    def ready(self) -> None:
        checks.register(plugins.check)
