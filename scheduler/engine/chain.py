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
Numbered = list[tuple[int, P]]
"""Plugins, each with its place in the chain."""


class PluginError(Exception):
    """A plugin raised. Its place counts from 1; `4.2` is the second in a chain that is fourth."""

    def __init__(self, phase: str, plugin: str, place: str, cause: Exception) -> None:
        super().__init__(
            f"{plugin} (plugin {place}) failed in {phase}: {type(cause).__name__}: {cause}"
        )
        self.phase, self.plugin, self.place, self.cause = phase, plugin, place, cause

    @classmethod
    def blame(cls, phase: str, plugin: Plugin, place: int, error: Exception) -> Self:
        """Wrap what a plugin raised. A nested chain's error keeps its plugin and cause."""
        if isinstance(error, PluginError):
            return cls(phase, error.plugin, f"{place}.{error.place}", error.cause)
        return cls(phase, plugin.name, str(place), error)

    def reason(self) -> Reason:
        figures = {"phase": self.phase, "place": self.place}
        return Reason(self.plugin, "error", str(self), figures=figures)

    def log(self, pool: str, effect: str, *, with_traceback: bool = True) -> None:
        log.error("%s: %s: %s", pool, effect, self, exc_info=self.cause if with_traceback else None)


class Chain:
    """Runs each phase over its plugins in order. The first error is raised as a PluginError."""

    def __init__(self, plugins: Iterable[Plugin], name: str = "Chain") -> None:
        self.name, self._plugins = name, list(plugins)
        numbered = list(enumerate(self._plugins, start=1))

        def taking_part(phase: str) -> Numbered[Any]:
            return [(place, plugin) for place, plugin in numbered if hasattr(plugin, phase)]

        self._refreshes: Numbered[Refreshes] = taking_part("refresh")
        self._all_prefilters: Numbered[Prefilters] = taking_part("prefilter")
        self._filters: Numbered[Filters] = taking_part("filter")
        self._all_reserves: Numbered[Reserves] = taking_part("reserve")
        self._all_follows: Numbered[Follows] = taking_part("follow")
        self.skip_idle_plugins()

    def has_phase(self, phase: str) -> bool:
        """Return whether any plugin, here or in a nested chain, has that method."""
        return any(
            plugin.has_phase(phase) if type(plugin) is Chain else hasattr(plugin, phase)
            for plugin in self._plugins
        )

    def refresh(self, snapshot: Snapshot) -> None:
        _refresh(self._refreshes, snapshot)
        self.skip_idle_plugins()

    def skip_idle_plugins(self) -> None:
        """Until the next refresh, call no plugin that has set `has_nothing_to_check`.

        Most pools have no quotas, caps, claims or barred owners, and should not pay for them.
        """
        self._prefilters = _not_idle(self._all_prefilters)
        self._reserves = _not_idle(self._all_reserves)
        self._follows = _not_idle(self._all_follows)
        self._refreshes_without_follow = [
            (n, plugin) for n, plugin in _not_idle(self._refreshes) if not hasattr(plugin, "follow")
        ]

    def follow(
        self, snapshot: Snapshot, started: Sequence[Running], ended: Sequence[Running]
    ) -> None:
        _refresh(self._refreshes_without_follow, snapshot)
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
                answer = _checked(plugin.filter(snapshot, jobs), jobs, plugin)
            except Exception as error:
                raise PluginError.blame("filter", plugin, place, error) from error
            jobs, next_up = answer.survivors, answer.next_up
            reasons.update(answer.reasons)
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


def _refresh(plugins: Numbered[Refreshes], snapshot: Snapshot) -> None:
    for place, plugin in plugins:
        try:
            plugin.refresh(snapshot)
        except Exception as error:
            raise PluginError.blame("refresh", plugin, place, error) from error


def _not_idle(plugins: Numbered[P]) -> Numbered[P]:
    return [(n, p) for n, p in plugins if not getattr(p, "has_nothing_to_check", False)]


def _expect(answer: object, *kinds: type) -> None:
    if not isinstance(answer, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"it returned {type(answer).__name__} in place of {wanted}")


def _checked(answer: Filtered, given: Sequence[Job], plugin: Plugin) -> Filtered:
    """Hold a filter to its contract: each job survives once and unchanged, or has a reason."""
    _expect(answer, Filtered)
    dropped = {job.id: job for job in given}
    survivors = list(answer.survivors)
    _remove_each(survivors, dropped)
    _remove_each((job for batch in answer.next_up for job in batch), dropped.copy())
    default = Reason(plugin.name, "filtered", f"dropped by {plugin.name}")
    reasons = {job_id: answer.reasons.get(job_id, default) for job_id in dropped}
    for reason in reasons.values():
        _expect(reason, Reason)
    return Filtered(survivors, reasons, answer.next_up)


def _remove_each(jobs: Iterable[Job], known: dict[int, Job]) -> None:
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
