from typing import Any

from celery import shared_task
from celery.signals import beat_init, task_prerun, worker_ready
from django.contrib.sessions.backends.db import SessionStore
from django.db import close_old_connections

from core.services import pulses, runs
from shunter.common.roles import Role


@shared_task(name="core.resume_runs")
def resume_runs() -> None:
    runs.resume()


@shared_task(name="core.tidy")
def tidy() -> None:
    pulses.forget_old()
    SessionStore.clear_expired()


@task_prerun.connect
def drop_broken_connections(**kwargs: object) -> None:
    """Close dead connections, as Django does before a request: the database may have restarted."""
    close_old_connections()


@worker_ready.connect
def pulse_as_a_worker(sender: Any, **kwargs: object) -> None:
    for queue in sender.app.amqp.queues.consume_from:
        pulses.keep_beating_as(queue)


@beat_init.connect
def pulse_as_beat(**kwargs: object) -> None:
    pulses.keep_beating_as(Role.BEAT)
