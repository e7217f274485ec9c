from celery import shared_task
from django.db import close_old_connections

from core.services import runs


@shared_task(name="core.resume_runs")
def resume_runs() -> None:
    close_old_connections()
    runs.resume()
