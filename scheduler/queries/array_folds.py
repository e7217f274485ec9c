"""A list of jobs in which each array takes one row."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Count, Min, Q

from core import paging
from scheduler.models import Job, JobState
from scheduler.models.jobs import JobQuerySet

MAX_JOBS_FOLDED, MAX_ARRAYS_FOLDED = 50_000, paging.MAX_KEYS_AT_ONCE
STATE_ORDER = list(dict.fromkeys([JobState.RUNNING, *JobState]))


@dataclass
class Fold:
    """Those of one array's jobs that are in the list."""

    by_state: Counter[str] = field(default_factory=Counter)
    first_ids: dict[tuple[str, bool], int] = field(default_factory=dict)
    """The lowest id for each state, with held jobs apart."""

    @property
    def jobs(self) -> int:
        return self.by_state.total()

    @property
    def states(self) -> list[tuple[JobState, int]]:
        return [(state, self.by_state[state]) for state in STATE_ORDER if state in self.by_state]

    @property
    def leader_id(self) -> int:
        """The job whose place the row takes: one that runs, or else the next to start."""
        return self.first_ids[min(self.first_ids, key=lambda k: (STATE_ORDER.index(k[0]), k[1]))]

    @property
    def waiting_id(self) -> int | None:
        """The job whose reason stands for those of all that wait."""
        ids = self.first_ids
        return ids.get((JobState.QUEUED, False)) or ids.get((JobState.QUEUED, True))


class Folded(NamedTuple):
    rows: JobQuerySet
    """The list in its order, with one job left of each array."""
    folds: dict[int, Fold]
    """By array id. An array with just one job in the list has none, and shows as that job."""

    @property
    def jobs_hidden(self) -> int:
        return sum(each.jobs - 1 for each in self.folds.values())


def fold_arrays(jobs: JobQuerySet, *, only_newest: bool = False) -> Folded:
    """Fold the list's arrays, in one grouped query that reads only arrays' jobs.

    A list of past jobs grows without end, so with `only_newest`, old arrays stay as their jobs.
    """
    in_arrays = jobs.filter(array__isnull=False).order_by()
    if only_newest:
        of_any_list = Job.objects.filter(array__isnull=False)  # This reads just one index.
        newest_first = of_any_list.order_by("-array_id").values_list("array", flat=True)
        for oldest in newest_first[MAX_JOBS_FOLDED : MAX_JOBS_FOLDED + 1]:
            in_arrays = in_arrays.filter(array__gte=oldest)
    groups = in_arrays.values_list("array", "state", "held").annotate(Count("pk"), Min("pk"))
    found: defaultdict[int, Fold] = defaultdict(Fold)
    for array_id, state, held, count, first_id in groups:
        found[array_id].by_state[state] += count
        found[array_id].first_ids[state, held] = first_id
    newest = sorted(found)[-MAX_ARRAYS_FOLDED:]
    if not (
        folds := {array_id: found[array_id] for array_id in newest if found[array_id].jobs > 1}
    ):
        return Folded(jobs, {})
    leaders = Q(pk__in=[found[array_id].leader_id for array_id in newest])
    return Folded(paging.narrowed(jobs, Q(array=None) | Q(array__lt=newest[0]) | leaders), folds)
