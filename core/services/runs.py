"""Background runs. A message only wakes the worker, and a timer repeats it from the rows."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.db import Error, InterfaceError, OperationalError, connection, transaction
from django.db.models import F
from django.utils import timezone

from core import broker
from core.access import require_admin
from core.errors import Conflict
from core.models import Run, RunState

log = logging.getLogger(__name__)

RESEND_AFTER = timedelta(seconds=10)
MAX_TRIES = 2

R = TypeVar("R", bound=Run)
Progress = Callable[[float], None]


class RunFailed(Exception):
    """The work cannot be done, for a reason that its user can read."""


class _Superseded(Exception):
    """The run was cancelled, deleted or given to another worker."""


def start(run: R) -> R:
    run.save()
    transaction.on_commit(partial(broker.send, run.TASK, run.pk, queue=run.queue))
    return run


def cancel(run: Run, *, by: User) -> None:
    if run.by_id != by.pk:
        require_admin(by, "cancel another user's run")
    stoppable = _rows(type(run)).filter(pk=run.pk, state__in=[*Run.UNFINISHED, RunState.CANCELLED])
    if not stoppable.update(state=RunState.CANCELLED):
        raise Conflict("It has already finished.")


def perform(
    model: type[R],
    pk: int,
    work: Callable[[R, Progress], dict[str, Any]],
    then: Callable[[R], object] = lambda run: None,
) -> None:
    """Claim the run, and store the fields that `work` returns. `then` joins that transaction."""
    queued = _rows(model).filter(pk=pk, state=RunState.QUEUED)
    if not queued.update(state=RunState.RUNNING, tries=F("tries") + 1, heard_at=timezone.now()):
        return
    if (run := _rows(model).filter(pk=pk).first()) is None:
        return
    claimed = _rows(model).filter(pk=pk, state=RunState.RUNNING, tries=run.tries)

    def store(**fields: Any) -> None:
        if not claimed.update(heard_at=timezone.now(), **fields):
            raise _Superseded

    try:
        with _heartbeat(claimed):
            fields = work(run, lambda share: store(progress=share))
        with transaction.atomic():
            store(state=RunState.DONE, progress=1, **fields)
            then(run)
    except _Superseded:
        pass
    except (InterfaceError, OperationalError) as error:
        log.warning(
            "%s %s lost the database, and is left to the timer: %s", model.__name__, pk, error
        )
    except RunFailed as error:
        claimed.update(state=RunState.FAILED, error=str(error))
    except Exception as error:
        log.exception("%s %s failed", model.__name__, pk)
        claimed.update(
            state=RunState.FAILED, error=f"Unexpected {type(error).__name__}; see the log."
        )


@contextmanager
def _heartbeat(claimed: Any) -> Iterator[None]:
    """Update `heard_at` from a thread, since one step of the work may outlast the timeout."""
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(settings.SHUNTER_HEARTBEAT_TIMEOUT_S / 4):
            with suppress(Error):
                claimed.update(heard_at=timezone.now())
            connection.close()

    threading.Thread(target=beat, name="run", daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def resume() -> None:
    """Wake the worker for runs whose message was lost, and take back those of a dead worker."""
    now = timezone.now()
    dead_after = timedelta(seconds=2 * settings.SHUNTER_HEARTBEAT_TIMEOUT_S)
    for model in (each for each in apps.get_models() if issubclass(each, Run)):
        dead = _rows(model).filter(state=RunState.RUNNING, heard_at__lt=now - dead_after)
        why = "Its worker stopped during each try."
        dead.filter(tries__gte=MAX_TRIES).update(state=RunState.FAILED, error=why)
        dead.update(state=RunState.QUEUED, progress=0)
        waiting = _rows(model).filter(state=RunState.QUEUED, heard_at__lt=now - RESEND_AFTER)
        for run in waiting.order_by("pk").only("pk")[:100]:
            broker.send(run.TASK, run.pk, queue=run.queue)


def _rows(model: type[Run]) -> Any:
    return model._default_manager
