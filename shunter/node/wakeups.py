"""The Celery worker on a node's own queue. Its one task wakes the node worker's loop."""

import threading
from pathlib import Path

from celery import Celery

from shunter.common import wake_fifo
from shunter.common.broker import WAKE_NODE, celery_options


def listen(broker: str | Path, queue: str, node_folder: Path) -> None:
    """Consume wake-ups in a thread, so that a broker outage cannot keep the node from reporting."""
    app = Celery("shunter-node", fixups=[])  # The usual fixup would load any Django in sight.
    app.set_default()
    app.conf.update(celery_options(broker), task_default_queue=queue)

    @app.task(name=WAKE_NODE, shared=False)
    def wake() -> None:
        wake_fifo.wake(node_folder)

    worker = app.WorkController(
        hostname=queue,
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    threading.Thread(target=worker.start, name="wake-ups", daemon=True).start()
