"""Row locks on runs, for writers outside the scheduler. `services.runs` states the rule."""

from collections.abc import Callable, Collection

from django.db import transaction

from core.batches import batches
from profiling.models import ProfileRun


def write_locked(run_ids: Collection[int], write: Callable[[list[int]], object]) -> None:
    """Call `write` with ids of runs that are locked, never waiting for one while holding another.

    The runs that are free share a transaction. Each busy one is then waited for in a transaction
    of its own. Deleted runs are left out.
    """
    for batch in batches(run_ids):
        written = _write(batch, write, skip_locked=True)
        for busy in set(batch).difference(written):
            _write([busy], write, skip_locked=False)


@transaction.atomic
def _write(
    run_ids: list[int], write: Callable[[list[int]], object], *, skip_locked: bool
) -> list[int]:
    runs = ProfileRun.objects.select_for_update(no_key=True, skip_locked=skip_locked)
    if locked := list(runs.filter(pk__in=run_ids).values_list("pk", flat=True)):
        write(locked)
    return locked
