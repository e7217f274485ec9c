"""Each process's share (PSS) of a job's memory, in KiB: shared pages once, and no file pages.

Measuring shares walks every page table, so it is done on a budget of time. In between, each
process's growth since the last measurement is taken as its own.
"""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from shunter.node import procfs
from shunter.node.procfs import Process

DEFAULT_BUDGET = 0.002
"""The CPU time allowed for measuring, as a share of one core."""
BUDGET_NEAR_LIMIT = 0.02
RESERVE_S = 0.1
"""Budget saved for the moments after a fork or an exit, when an estimate is at its worst."""
NEGLIGIBLE_KIB = 2048
VFORK_FAULTS = 10


class Measurement(NamedTuple):
    others_anonymous: int
    """How much of its anonymous memory was not its own share."""
    shared_rss: int = 0
    shared_pss: int = 0


class PssEstimator:
    def __init__(self, limit_kib: int | None) -> None:
        self.limit_kib = limit_kib or math.inf
        self.known: dict[tuple[int, int, bool], Measurement] = {}
        self.is_stale = False
        self.is_over_limit = False
        """Set only by a fresh measurement, never by an estimate."""
        self.credit_s, self.credited_at = RESERVE_S, time.monotonic()

    def estimate(self, all_processes: Mapping[int, Process]) -> dict[int, int]:
        processes = [
            p for p in all_processes.values() if p.held and not _is_vfork(p, all_processes)
        ]
        upper_bound, self.is_over_limit = sum(each.held for each in processes), False
        if upper_bound <= min(NEGLIGIBLE_KIB, self.limit_kib):
            self.known = {}
            return {each.pid: each.held for each in processes}

        shares = self._extrapolate(processes)
        seems_over = sum(shares.values()) > self.limit_kib
        if (self._has_budget(upper_bound) or seems_over) and self._measure(processes):
            shares = self._extrapolate(processes)
            self.is_over_limit = sum(shares.values()) > self.limit_kib
        return shares

    def _extrapolate(self, processes: list[Process]) -> dict[int, int]:
        known = {
            _key(each): self.known.get(_key(each), Measurement(each.anonymous * each.is_fork))
            for each in processes
        }
        self.is_stale |= known.keys() != self.known.keys()
        self.known = known
        shares = {}
        for each, last in zip(processes, known.values(), strict=True):
            shared = min(each.shared, last.shared_pss)
            shares[each.pid] = max(each.anonymous - last.others_anonymous, 0) + shared
        # Processes that have taken up shared memory have most likely taken up the same.
        largest_sharer = max(processes, key=lambda each: each.shared)
        shares[largest_sharer.pid] += max(
            largest_sharer.shared - max(m.shared_rss for m in known.values()), 0
        )
        if self.is_stale:  # Whichever exited, the job holds at least what its largest process does.
            largest = max(processes, key=lambda each: each.held)
            shares[largest.pid] += max(largest.held - sum(shares.values()), 0)
        return shares

    def _has_budget(self, max_kib: int) -> bool:
        now, budget = time.monotonic(), DEFAULT_BUDGET
        if max_kib > self.limit_kib:
            budget = BUDGET_NEAR_LIMIT
        self.credit_s = min(self.credit_s + (now - self.credited_at) * budget, RESERVE_S)
        self.credited_at = now
        return self.credit_s >= (0 if self.is_stale else RESERVE_S)

    def _measure(self, processes: list[Process]) -> bool:
        began = time.thread_time()
        found = [procfs.proportional(each) for each in processes]
        after = [procfs.process(each.pid) for each in processes]
        self.credit_s -= time.thread_time() - began

        # Pages that moved between processes during the reading may have been counted twice.
        moved = sum(
            max(old.held - new.held, new.shared - old.shared, 0) if new else old.held
            for old, new in zip(processes, after, strict=True)
        )
        if moved > max(sum(sum(each) for each in found if each) / 20, NEGLIGIBLE_KIB):
            return False
        for each, share in zip(processes, found, strict=True):
            if share:
                self.known[_key(each)] = Measurement(
                    max(each.anonymous - share[0], 0), each.shared, share[1]
                )
        self.is_stale = False
        return True


def _key(each: Process) -> tuple[int, int, bool]:
    return each.pid, each.started, each.is_fork


def _is_vfork(child: Process, all_processes: Mapping[int, Process]) -> bool:
    """Detect a vfork child, which shows its parent's memory as its own until it calls exec.

    A true fork starts with no file mapped in, and faults on each page that it writes to.
    """
    parent = all_processes.get(child.parent)
    if parent is None or not child.is_fork or child.faults > VFORK_FAULTS:
        return False
    return child.files == parent.files and math.isclose(child.held, parent.held, rel_tol=0.2)
