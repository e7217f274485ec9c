"""Live pages refresh less often when many are open, so that watching never slows the work."""

import threading
import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

HEADER = "Shunter-Refresh-S"
USUAL_S, LONGEST_S = 2, 60
SHARE = 0.1
"""Of each web process's time."""
BURST_S = 10


class Budget:
    """Each refresh is paid for by a stretch of quiet, which follows that of the one before."""

    def __init__(self) -> None:
        self._paid_at = 0.0
        self._lock = threading.Lock()

    def spend(self, took_s: float, now: float) -> float:
        """Returns the seconds until that page's next refresh."""
        with self._lock:
            paid_at = max(self._paid_at, now - BURST_S) + took_s / SHARE
            self._paid_at = min(paid_at, now + LONGEST_S)
            return max(self._paid_at - now, USUAL_S)


class Pace:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response, self.budget = get_response, Budget()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        began, response = time.monotonic(), self.get_response(request)
        if request.method == "GET" and "HX-Request" in request.headers:
            now = time.monotonic()
            response[HEADER] = f"{self.budget.spend(now - began, now):.1f}"
        return response
