import logging
import time
from functools import lru_cache

from celery import shared_task

from core.services import runs
from profiling import stores
from profiling.models import ProfileImport
from profiling.services import imports, summaries

log = logging.getLogger(__name__)

SUMMARISE_FOR_S = 3
LOG_OUTAGE_EVERY_S = 600


@shared_task(name="profiling.summarise")
def summarise() -> None:
    until = time.monotonic() + SUMMARISE_FOR_S
    try:
        while time.monotonic() < until and (due := summaries.due()):
            summaries.refresh(due)
    except stores.Unavailable as error:
        _log_outage(str(error), int(time.monotonic() // LOG_OUTAGE_EVERY_S))


@lru_cache(maxsize=1)
def _log_outage(cause: str, period: int) -> None:
    """Log a cause once in each period, though the timer meets it every few seconds."""
    log.warning("Summaries wait until the samples can be read. %s", cause)


@shared_task(name="profiling.tidy")
def tidy() -> None:
    imports.remove_abandoned_uploads()
    try:
        stores.current().expire()
    except stores.Unavailable as error:
        log.warning("Cannot expire old samples. %s", error)


@shared_task(name=ProfileImport.TASK)
def import_file(pk: int) -> None:
    runs.perform(ProfileImport, pk, imports.perform)
