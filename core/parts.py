"""Which of the server's roles are running, according to their heartbeats."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from core.models import Pulse
from core.services import pulses
from shunter.common.roles import Role

SILENT_AFTER = timedelta(seconds=30)
DESCRIPTIONS = {
    Role.CYCLES: "Starts jobs, and says why the others wait",
    Role.BEAT: "Triggers the periodic tasks",
    Role.FORECASTS: "Works out expected starts and suggestions",
    Role.BACKGROUND: "Runs checks and imports, summarises profiles, and deletes expired data",
    Role.BENCHMARKS: "Works out likely starts, and runs replays and dataset benchmarks",
    Role.SLURM: "Reads Slurm's queue, and hands it jobs",
    Role.KUBERNETES: "Watches Kubernetes, and admits its Jobs and Workflows",
    Role.NOTIFICATIONS: "Sends mail and webhooks",
}


class RoleStatus(NamedTuple):
    role: Role
    hosts: list[str]
    """The hosts on which it runs now."""
    last_heard: datetime | None

    @property
    def description(self) -> str:
        return DESCRIPTIONS[self.role]


def status_by_role() -> dict[str, RoleStatus]:
    heard: defaultdict[str, dict[str, datetime]] = defaultdict(dict)
    for name, last in Pulse.objects.values_list("name", "last"):
        role, _, host = name.partition(pulses.SEPARATOR)
        heard[role][host] = last
    recently = timezone.now() - SILENT_AFTER
    return {
        role: RoleStatus(
            role,
            sorted(host for host, last in heard[role].items() if last >= recently),
            max(heard[role].values(), default=None),
        )
        for role in DESCRIPTIONS
    }


def stopped() -> list[RoleStatus]:
    """Return the roles that ran lately and no longer do. A site may never run some roles."""
    return [part for part in status_by_role().values() if part.last_heard and not part.hosts]
