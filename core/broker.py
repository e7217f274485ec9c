import logging
import threading
import time

from celery import current_app

log = logging.getLogger(__name__)

PAUSE_AFTER_FAILURE_S = 2

_paused_until = 0.0


def send(task: str, *args: int, queue: str | None = None) -> None:
    """Send a wake-up if the broker will take it. A timer makes up for one that it will not."""
    global _paused_until
    if time.monotonic() < _paused_until:
        return
    try:
        current_app.send_task(task, args, queue=queue, ignore_result=True)
    except Exception as error:
        # A broker that is down should slow one request, not each of them.
        _paused_until = time.monotonic() + PAUSE_AFTER_FAILURE_S
        log.warning("Cannot send a wake-up, so a timer will have to do: %s", error)


def send_later(delay_s: float, task: str, *args: int) -> None:
    """Send a wake-up after a delay. Celery's own countdown would run the task in another thread."""
    timer = threading.Timer(delay_s, send, (task, *args))
    timer.daemon = True
    timer.start()
