"""A pool's connection to its cluster: the client, its permissions, and what it watches."""

import time
from collections.abc import Callable

from core.words import listed
from scheduler.executors.kubernetes import permissions
from scheduler.executors.kubernetes.client import Client, Unreachable
from scheduler.executors.kubernetes.formats.names import JOBS, WORKFLOWS
from scheduler.executors.kubernetes.formats.objects import printable
from scheduler.executors.kubernetes.informers import ClusterView
from scheduler.executors.kubernetes.links import Holder
from scheduler.models import Pool

LOOK_FOR_ARGO_S = 15


def settings_of(pool: Pool) -> tuple[object, ...]:
    """Return the settings whose change needs a new connection."""
    return pool.kubeconfig, pool.context, pool.namespaces, pool.node_selector


class Connection:
    def __init__(self, pool: Pool, holder: Holder, on_change: Callable[[], object]) -> None:
        """Raise Unreachable or Refused if the cluster cannot be used. The link gets the details."""
        self.settings, self._holder = settings_of(pool), holder
        self.client, self._namespaces = Client(pool.kubeconfig, pool.context), pool.namespaces
        self._granted: dict[str, bool] = {}
        self._next_look_for_argo = 0.0
        holder.renew(version=printable(self.client.get("/version").get("gitVersion", ""))[:64])
        if missing := self._lacks(list(permissions.needed(pool.namespaces))):
            raise Unreachable(f"its account may not {listed(missing, max_items=3)}")
        self.view = ClusterView(self.client, pool.name, pool.node_selector, on_change)
        for namespace in pool.namespaces:
            self.view.watch(JOBS, namespace)

    def check(self) -> None:
        """Make sure that the server answers: to a watch, a hung one looks like a quiet one."""
        self.client.get("/version")
        if time.monotonic() >= self._next_look_for_argo:
            self._watch_workflows()

    def close(self) -> None:
        self.view.stop()

    def _watch_workflows(self) -> None:
        """Argo may be installed, or be opened to Shunter, at any time."""
        served = self.client.find(f"/apis/{WORKFLOWS.api_version}") or {"resources": []}
        has_workflows = any(each["name"] == WORKFLOWS.plural for each in served["resources"])
        self._holder.renew(has_workflows=has_workflows)
        for namespace in self._namespaces if has_workflows else ():
            if not self._lacks(permissions.for_workloads(WORKFLOWS, namespace)):
                self.view.watch(WORKFLOWS, namespace)
        self._next_look_for_argo = time.monotonic() + LOOK_FOR_ARGO_S

    def _lacks(self, wanted: list[permissions.Permission]) -> list[str]:
        """Test those that are not known to be granted, and return the ones that are missing."""
        for each in wanted:
            if not self._granted.get(str(each)):
                self._granted[str(each)] = permissions.is_granted(self.client, each)
        self._holder.renew(
            granted=[name for name, is_granted in self._granted.items() if is_granted],
            missing=[name for name, is_granted in self._granted.items() if not is_granted],
        )
        return [str(each) for each in wanted if not self._granted[str(each)]]
