"""The server's processes: the web server, the Celery worker for cycles, and Celery's beat."""

import os
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from gunicorn.app.base import BaseApplication

from shunter import apps, linux
from shunter.errors import ShunterError


class Web(BaseApplication):  # type: ignore[misc]
    def __init__(self, listener: int) -> None:
        self.listener = listener
        super().__init__()

    def load_config(self) -> None:
        master = os.getpid()
        options = {
            "bind": f"fd://{self.listener}",
            "worker_class": "gthread",
            "workers": min(max(len(os.sched_getaffinity(0)), 2), 4),
            "threads": 4,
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


def run(role: str, listener: int) -> None:
    apps.activate()
    if role == "web":
        Web(listener).run()
        return

    from config.celery import CYCLES, app

    if role == "cycles":
        # Celery warns against root because of pickled messages, which this worker refuses.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        alone = ["--without-gossip", "--without-heartbeat", "--without-mingle"]
        app.start(["--quiet", "worker", "--queues", CYCLES, "--pool", "solo", *alone])
    elif role == "beat":
        # The schedule is all timers, so there is nothing to remember between runs.
        app.start(["--quiet", "beat", "--scheduler", "celery.beat:Scheduler"])
    else:
        raise ShunterError(f"There is no process called {role!r}: choose web, cycles or beat.")
