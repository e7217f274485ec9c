"""The server's processes: the web server, a Celery worker for each queue, and Celery's beat."""

import gc
import os
import socket
import sys
import warnings
from importlib import import_module
from typing import Any

import django
from celery import Celery
from celery.apps.beat import Beat
from celery.apps.worker import Worker
from celery.beat import Scheduler
from celery.exceptions import SecurityWarning
from django.apps import apps as registry
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from shunter import apps
from shunter.common import linux
from shunter.common.roles import Role

LOADED_BY_EACH_WORKER = (
    *("celery.app.control", "celery.app.log", "celery.concurrency.solo"),
    *("celery.worker.autoscale", "celery.worker.components", "celery.worker.consumer"),
)


class Web(BaseApplication):  # type: ignore[misc]
    def __init__(self, listener: int) -> None:
        self.listener = listener
        super().__init__()

    def load_config(self) -> None:
        master = os.getpid()
        options = {
            "bind": f"fd://{self.listener}",
            "worker_class": "gthread",
            "workers": 4,
            "threads": 4,
            # Longer than clients keep idle connections, or their next request could meet a reset.
            "keepalive": 120,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_fork": lambda arbiter, worker: linux.die_with(master),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from config.wsgi import application

        return application


def run(role: Role, listener: int | None) -> None:
    if listener is not None:
        web(listener)
    elif role is Role.BEAT:
        beat()
    else:
        worker(queue=role)


def web(listener: int) -> None:
    load(views=True)  # Once, before the workers are forked.
    for name in ("core.pacing", "core.services.pulses"):  # Each has a value that they must share.
        import_module(name)
    # Beside a page that is being drawn, each query of a quick call waits this long for the GIL.
    sys.setswitchinterval(0.0005)
    Web(listener).run()


def worker(queue: str) -> None:
    # Celery warns against root because of pickled messages, which this worker refuses.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if queue in (Role.FORECASTS, Role.BENCHMARKS):
        os.nice(10)  # Where CPUs are few, a cycle goes first.
    load(views=False)
    alone = {"without_gossip": True, "without_heartbeat": True, "without_mingle": True}
    name = f"{queue}@{socket.gethostname()}"
    running = Worker(app=_celery(), hostname=name, queues=[queue], pool="solo", quiet=True, **alone)
    running.start()
    sys.exit(running.exitcode)


class IntervalScheduler(Scheduler):
    """Celery's scheduler that remembers nothing between runs, since the schedule is all timers."""

    def adjust(self, n: float, drift: float = 0) -> float:
        return n  # Celery's own wakes 10 ms early, and spins until the entry is due.


def beat() -> None:
    load(views=False)
    Beat(app=_celery(), scheduler_cls=f"{__name__}:IntervalScheduler", quiet=True).run()


def preload() -> None:
    """Load what all the roles need, so that the processes that are forked next share it."""
    _celery().loader.import_default_modules()
    _celery().finalize()
    for name in LOADED_BY_EACH_WORKER:
        import_module(name)
    load(views=True)


def _celery() -> Celery:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # `setup` has run them, and they import every view.
    app: Celery = import_module("config.celery").app
    return app


def load(*, views: bool) -> None:
    """Set Django up, import the views if asked, and tune the garbage collector for a server."""
    apps.activate()
    os.environ.setdefault("PGCONNECT_TIMEOUT", "10")  # Or a host that is gone costs two minutes.
    if not registry.ready:
        django.setup()
    if views:
        get_resolver().check()
    gc.freeze()  # Or each full collection would walk all of Django again.
    gc.set_threshold(200_000)  # Snapshots and relay trees are many small objects, and no garbage.
