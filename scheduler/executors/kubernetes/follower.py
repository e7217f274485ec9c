"""The threads that keep one pool and its cluster in step.

Each pass compares the rows with the watched objects and acts on what differs. It remembers
nothing that matters, so a worker may be killed at any point.
"""

import logging
import threading
import time
from collections.abc import Callable

from django.db import DatabaseError, OperationalError, connections
from django.utils import timezone

from core.errors import Conflict
from scheduler.executors.kubernetes import intake, leftovers, links, logs, nodes, runs
from scheduler.executors.kubernetes.client import Refused, Unreachable
from scheduler.executors.kubernetes.connection import Connection, settings_of
from scheduler.executors.kubernetes.explanations import Explainer
from scheduler.executors.kubernetes.links import Holder, LinkLost
from scheduler.executors.kubernetes.runs import Context
from scheduler.executors.kubernetes.steering import steer
from scheduler.models import Pool

log = logging.getLogger(__name__)

IDLE_S = 2
"""The longest between two passes, and between two signs of life."""
RECONNECT_AFTER_S = 15
"""Trouble that lasts this long may need the kubeconfig to be read again."""


_followers: dict[int, "Follower"] = {}


def wake(pool_id: int) -> None:
    """Have the pool looked at now. If no worker follows it, this one does from now on."""
    if follower := _followers.get(pool_id):
        follower.woken.set()
    elif (holder := Holder(pool_id)).take():
        _followers[pool_id] = Follower(holder)
        _followers[pool_id].start()


class Follower:
    def __init__(self, holder: Holder) -> None:
        self._holder = holder
        self._connection: Connection | None = None
        self.woken, self._stopped = threading.Event(), threading.Event()
        self._context: Context | None = None
        """That of the last pass, while the cluster can be read."""
        self._checked_at = self._healthy_at = 0.0

    def start(self) -> None:
        for work in (self._follow, self._explain, self._read_logs):
            threading.Thread(target=work, name=f"pool {self._holder.pool_id}", daemon=True).start()

    def _follow(self) -> None:
        while not self._stopped.is_set():
            self.woken.clear()
            began = time.monotonic()
            self._guarded(self.follow_once)
            time.sleep(min(time.monotonic() - began, IDLE_S) / 2)  # A busy cluster never rests.
            self.woken.wait(IDLE_S)
        self.disconnect()
        del _followers[self._holder.pool_id]
        connections.close_all()

    def follow_once(self) -> None:
        if (pool := Pool.objects.filter(pk=self._holder.pool_id).first()) is None:
            raise LinkLost
        try:
            connection = self._connected(pool)
            if trouble := connection.view.trouble:
                raise Unreachable(trouble)
            if trouble is not None:
                self._reconcile(
                    Context(pool, self._holder, connection.client, connection.view.state())
                )
        except (Refused, Unreachable) as error:
            self._pause(str(error))
        except (Conflict, LinkLost, OperationalError):
            raise
        except Exception as error:
            self._pause(f"Shunter failed with {type(error).__name__}, as its log shows")
            raise

    def _reconcile(self, context: Context) -> None:
        """Arrivals and others' pods come first, so that no cycle gives out room without them."""
        intake.follow_queue(context)
        running = runs.of_pool(context.pool)
        nodes.mirror(context, running)
        for run in running:
            if not steer(context, run):
                self.woken.set()
            self._holder.keep()
        leftovers.clean_up(context)
        self._context, self._healthy_at = context, time.monotonic()
        if context.pool.paused:
            with self._holder.writing() as pool:
                self._holder.renew(error="", seen_at=timezone.now())
                links.set_paused(pool, "")

    def _connected(self, pool: Pool) -> Connection:
        if self._connection and self._connection.view.trouble is None:
            self._healthy_at = time.monotonic()  # A large cluster takes a while to list.
        is_hopeless = pool.paused and time.monotonic() > self._healthy_at + RECONNECT_AFTER_S
        if self._connection and (is_hopeless or self._connection.settings != settings_of(pool)):
            self.disconnect()
        if self._connection is None:
            self._connection = Connection(pool, self._holder, self.woken.set)
            self._checked_at, self._healthy_at = 0, time.monotonic()
        if pool.paused or time.monotonic() > self._checked_at + IDLE_S / 2:
            self._connection.check()
            is_current = self._context and self._connection.view.trouble == ""
            self._holder.renew(**{"seen_at": timezone.now()} if is_current else {})
            self._checked_at = time.monotonic()
        return self._connection

    def _pause(self, error: str) -> None:
        self._context = None
        with self._holder.writing() as pool:
            if pool.paused != links.UNREADABLE:
                log.warning("%s is paused: %s", pool, error)
            self._holder.renew(error=error)
            links.set_paused(pool, links.UNREADABLE)
        self._stopped.wait(IDLE_S / 4)  # Each watch that fails asks for another pass.

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._context = None

    def _explain(self) -> None:
        self._repeat(Explainer().write_some, every_s=1)

    def _read_logs(self) -> None:
        self._repeat(logs.Reader().read_some, every_s=1)

    def _repeat(self, work: Callable[[Context], object], *, every_s: float) -> None:
        """Do slow work beside the passes, so that it delays no admission."""

        def once() -> None:
            if context := self._context:
                work(context)

        while not self._stopped.wait(every_s):
            self._guarded(once)
        connections.close_all()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except LinkLost:
            self._stopped.set()
        except (Conflict, Unreachable):
            pass  # The next pass sees what has changed.
        except DatabaseError as error:
            log.warning("Cannot reach the database: %s", error)
            connections.close_all()
        except Exception:
            log.exception("Cannot follow pool %d", self._holder.pool_id)
