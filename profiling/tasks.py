import logging
import time
from contextlib import suppress

from celery import shared_task

from core.services import runs
from profiling import stores
from profiling.models import ProfileImport
from profiling.services import imports, summaries

log = logging.getLogger(__name__)

SUMMARISE_FOR_S = 3


@shared_task(name="profiling.summarise")
def summarise() -> None:
    until = time.monotonic() + SUMMARISE_FOR_S
    with suppress(stores.Unavailable):  # Writes and pages report the outage already.
        while time.monotonic() < until and (due := summaries.due()):
            summaries.refresh(due)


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
