"""A chain of plugins, which is itself a plugin."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from scheduler.engine.protocol import (
    Filtered,
    Filters,
    Follows,
    Plugin,
    Prefilters,
    Reason,
    Refreshes,
    Reservation,
    Reserves,
)
from scheduler.engine.snapshot import Job, Running, Snapshot

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Plugin)
Placed = list[tuple[int, P]]


class PluginError(Exception):
    """A plugin raised. Its place counts from 1; `4.2` is the second in a chain that is fourth."""

    def __init__(self, phase: str, plugin: str, place: str, cause: Exception) -> None:
        super().__init__(
            f"{plugin} (plugin {place}) failed in {phase}: {type(cause).__name__}: {cause}"
        )
        self.phase, self.plugin, self.place, self.cause = phase, plugin, place, cause

    @classmethod
    def blame(cls, phase: str, plugin: Plugin, place: int, error: Exception) -> Self:
        if isinstance(error, PluginError):
            return cls(phase, error.plugin, f"{place}.{error.place}", error.cause)
        return cls(phase, plugin.name, str(place), error)


class Chain:
    """Runs each phase over its plugins in order. The first error is raised as a PluginError."""

    def __init__(self, plugins: Iterable[Plugin], name: str = "Chain") -> None:
        self.name = name
        placed = list(enumerate(plugins, start=1))

        def taking_part(phase: str) -> Placed[Any]:
            return [(place, plugin) for place, plugin in placed if hasattr(plugin, phase)]

        self._refreshes: Placed[Refreshes] = taking_part("refresh")
        self._prefilters: Placed[Prefilters] = taking_part("prefilter")
        self._filters: Placed[Filters] = taking_part("filter")
        self._reserves: Placed[Reserves] = taking_part("reserve")
        self._per_job: tuple[Placed[Any], ...] = self._prefilters, self._reserves
        self._follows: Placed[Follows] = taking_part("follow")
        self._starts_over = [pair for pair in self._refreshes if not hasattr(pair[1], "follow")]
        self.has_filter: bool = any(getattr(p, "has_filter", True) for _, p in self._filters)

    def refresh(self, snapshot: Snapshot) -> None:
        _refresh(self._refreshes, snapshot)
        # A pool without quotas should not pay for asking about them once for each job.
        self._prefilters, self._reserves = (
            [pair for pair in plugins if not getattr(pair[1], "has_nothing_to_check", False)]
            for plugins in self._per_job
        )

    def follow(
        self, snapshot: Snapshot, started: Sequence[Running], ended: Sequence[Running]
    ) -> None:
        _refresh(self._starts_over, snapshot)
        for place, plugin in self._follows:
            try:
                plugin.follow(snapshot, started, ended)
            except Exception as error:
                raise PluginError.blame("follow", plugin, place, error) from error

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        for place, plugin in self._prefilters:
            try:
                if (answer := plugin.prefilter(snapshot, job)) is not None:
                    _expect(answer, Reason)
                    return answer
            except Exception as error:
                raise PluginError.blame("prefilter", plugin, place, error) from error
        return None

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        reasons: dict[int, Reason] = {}
        next_up: Sequence[Sequence[Job]] = ()
        for place, plugin in self._filters:
            if not jobs:
                break
            try:
                answer = plugin.filter(snapshot, jobs)
                if not getattr(plugin, "is_proven", False):
                    answer = _account_for(jobs, answer, plugin)
            except Exception as error:
                raise PluginError.blame("filter", plugin, place, error) from error
            jobs, dropped, next_up = answer
            reasons.update(dropped)
            if log.isEnabledFor(logging.DEBUG):
                ids = [job.id for job in jobs]
                log.debug("%s: %s (plugin %d) let %s pass", self.name, plugin.name, place, ids)
        return Filtered(jobs, reasons, next_up)

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        made: list[tuple[int, Plugin, Reservation]] = []
        for place, plugin in self._reserves:
            try:
                if (answer := plugin.reserve(snapshot, job)) is None:
                    continue
                if not made and isinstance(answer, Reason):
                    return answer
                _expect(answer, Reason, Reservation)
            except Exception as error:
                _undo(made)
                raise PluginError.blame("reserve", plugin, place, error) from error
            if isinstance(answer, Reason):
                _undo(made)
                return answer
            made.append((place, plugin, answer))
        placements = [placement for *_, answer in made for placement in answer.placements]
        return Reservation(partial(_undo, made), placements)


def _refresh(plugins: Placed[Refreshes], snapshot: Snapshot) -> None:
    for place, plugin in plugins:
        try:
            plugin.refresh(snapshot)
        except Exception as error:
            raise PluginError.blame("refresh", plugin, place, error) from error


def _expect(answer: object, *kinds: type) -> None:
    if not isinstance(answer, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"it returned {type(answer).__name__} in place of {wanted}")


def _account_for(given: Sequence[Job], answer: Filtered, plugin: Plugin) -> Filtered:
    """Hold a filter to its contract: each job survives once and unchanged, or has a reason."""
    _expect(answer, Filtered)
    dropped = {job.id: job for job in given}
    survivors = list(answer.survivors)
    _take(survivors, dropped)
    _take((job for lot in answer.next_up for job in lot), dropped.copy())
    unsaid = Reason(plugin.name, "filtered", f"dropped by {plugin.name}")
    reasons = {job_id: answer.reasons.get(job_id, unsaid) for job_id in dropped}
    for reason in reasons.values():
        _expect(reason, Reason)
    return Filtered(survivors, reasons, answer.next_up)


def _take(jobs: Iterable[Job], known: dict[int, Job]) -> None:
    for job in jobs:
        if known.pop(job.id, None) != job:
            raise ValueError(f"it added, changed or repeated job {job.id}")


def _undo(made: Sequence[tuple[int, Plugin, Reservation]]) -> None:
    for place, plugin, reservation in reversed(made):
        try:
            reservation.undo()
        except Exception as error:
            # Raising would leave the earlier plugins' reservations in place.
            log.exception("%s", PluginError.blame("reserve (undo)", plugin, place, error))
