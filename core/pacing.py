"""Holds live pages back where many watch a busy site, so that watching never slows the work."""

import multiprocessing
import os
import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

HEADER = "Shunter-Refresh-S"
MIN_INTERVAL_S, MAX_INTERVAL_S = 1, 60
CPU_SHARE = min(0.2 * (os.cpu_count() or 1), 2)
"""How many CPUs all refreshes together may use."""
BURST_S = 15
MAX_S_PER_CPU_S = 2.5
"""The rest is about what a database needs. Any more was spent waiting for other requests."""


class RefreshBudget:
    """A leaky bucket: the time that each refresh takes delays the refreshes after it."""

    def __init__(self) -> None:
        # Forked processes share it. Without a lock, a race only lets one refresh go unpaid.
        self._paid_at = multiprocessing.RawValue("d")

    def spend(self, took_s: float, now: float) -> float:
        """Charge for a refresh, and return the seconds that the page must wait for its next."""
        paid_at = max(self._paid_at.value, now - BURST_S) + took_s / CPU_SHARE
        self._paid_at.value = paid_at = min(paid_at, now + MAX_INTERVAL_S)
        return max(float(paid_at) - now, MIN_INTERVAL_S)


BUDGET = RefreshBudget()


class RefreshPacing:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        began, cpu_before = time.monotonic(), time.thread_time()
        response = self.get_response(request)
        if request.method == "GET" and "HX-Request" in request.headers:
            now = time.monotonic()
            took_s = min(now - began, MAX_S_PER_CPU_S * (time.thread_time() - cpu_before))
            response[HEADER] = f"{BUDGET.spend(took_s, now):.1f}"
        return response
