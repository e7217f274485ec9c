"""Notices imported runs that may be several jobs, since Slurm gives an id out again."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from profiling.models import ProfileRun, Window
from profiling.series import digests
from profiling.series.completeness import MixSign
from profiling.series.metrics import WHOLE_JOB
from profiling.series.schema import JobKey, Series

MIN_PAUSE_S = 60
MAX_INTERVAL_S = 6 * 3600
PAUSE_INTERVALS = 10


class Origins:
    """The databases, SLUIDs and users under which a file has each job."""

    def __init__(self) -> None:
        self.seen: defaultdict[JobKey, set[tuple[str, str]]] = defaultdict(set)

    def add(self, batch: Iterable[Series], database: str) -> None:
        for series in batch:
            tags = ((name, getattr(series, name)) for name in ("sluid", "uid", "user"))
            self.seen[series.key].update(tags, [("database", database)])

    def sign(self, run: ProfileRun) -> MixSign | None:
        # A run that is matched to a job has its owner's name, which need not be the account's.
        stored = {("sluid", run.sluid), ("user", "" if run.outcome else run.user)}
        names = [name for name, value in self.seen[run.key] | stored if value]
        if names.count("database") > 1:
            return MixSign.DATABASES
        return MixSign.TAGS if len(set(names)) < len(names) else None


def mark(run_ids: Collection[int], origins: Origins) -> list[ProfileRun]:
    """Store on each of these summarised runs whether it seems mixed, and return those that do."""
    moments: defaultdict[int, list[Any]] = defaultdict(list)
    windows = Window.objects.filter(run__in=run_ids).order_by("start")
    for run_id, rows in windows.values_list("run", "moments").iterator():
        moments[run_id].append(digests.tables_from_moments([rows])[WHOLE_JOB].times)

    runs = list(ProfileRun.objects.filter(pk__in=run_ids).order_by("pk"))
    for run in runs:
        # A later file can fill a pause, but cannot undo the other signs.
        earlier = "" if run.mix_sign == MixSign.PAUSE else run.mix_sign
        pause = MixSign.PAUSE if _has_pause(moments[run.pk]) else ""
        if (sign := origins.sign(run) or earlier or pause) != run.mix_sign:
            run.mix_sign = sign
            ProfileRun.objects.filter(pk=run.pk).update(mix_sign=sign)
    return [run for run in runs if run.mix_sign]


def _has_pause(times_by_window: list[Any]) -> bool:
    """Whether two of a run's moments are much further apart than the others."""
    steps = np.diff(np.concatenate([[], *times_by_window]))
    if not len(steps):
        return False
    usual = np.quantile(steps, 0.5, method="lower")
    return bool(steps.max() > min(max(PAUSE_INTERVALS * usual, MIN_PAUSE_S), MAX_INTERVAL_S))
