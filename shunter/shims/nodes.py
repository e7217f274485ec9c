"""The nodes of the pools that run jobs, with what is in use on each, for sinfo and scontrol."""

from collections import Counter
from typing import NamedTuple

from shunter.cli.jobs import executors
from shunter.client.shapes import Node, Pool
from shunter.common.gpu_types import PREFIX
from shunter.errors import ShunterError
from shunter.shims import selection, wording
from shunter.shims.site import Site

SHORT_STATES = {"allocated": "alloc", "mixed": "mix", "drained": "drain", "draining": "drng"}


class Partition(NamedTuple):
    pool: Pool
    is_default: bool
    nodes: "list[NodeUse]"


class NodeUse(NamedTuple):
    node: Node
    cpus: int
    memory_mb: int
    gpus: int

    @property
    def is_available(self) -> bool:
        return self.node["state"] == "up" and not (self.node["drained"] or self.node["fault"])

    @property
    def state(self) -> str:
        if self.node["state"] != "up":
            return "down"
        if not self.is_available:
            return "draining" if self.cpus else "drained"
        return "allocated" if self.cpus >= self.node["cpus"] else "mixed" if self.cpus else "idle"

    @property
    def labels(self) -> list[str]:
        return sorted({*self.node["labels"], *self.node["reported_labels"]})

    @property
    def features(self) -> str:
        return ",".join(each for each in self.labels if not each.startswith(PREFIX)) or "(null)"

    @property
    def gres(self) -> str:
        kinds = [each for each in self.labels if each.startswith(PREFIX)]
        return (
            f"{min(kinds, key=len, default='gpu')}:{self.node['gpus']}"
            if self.node["gpus"]
            else "(null)"
        )

    @property
    def reason(self) -> str:
        if given := self.node.get("drain_reason"):
            return " ".join(given.split())  # Programs read one line for each node.
        if self.node["state"] != "up":
            return "Not responding"
        return self.node["fault"] or ("Drained by an admin" if self.node["drained"] else "none")


def partitions(site: Site) -> list[Partition]:
    used: dict[tuple[str, str], Counter[str]] = {}
    for job in site.client.jobs(state="running", brief=True):
        size = Counter(cpus=job["cpus"], memory_mb=job["memory_mb"] or 0, gpus=job["gpus"])
        for name in selection.hosts(wording.node_list(job)):
            used.setdefault((job["pool"], name), Counter()).update(size)
    try:
        default = site.pool()["name"]
    except ShunterError:
        default = ""
    pools = [pool for pool in site.client.pools() if not executors.grants_leases(pool)]
    found = {pool["name"]: Partition(pool, pool["name"] == default, []) for pool in pools}
    for node in site.client.nodes():
        if partition := found.get(node["pool"]):
            size = used.get((node["pool"], node["name"]), Counter())
            partition.nodes.append(NodeUse(node, size["cpus"], size["memory_mb"], size["gpus"]))
    return list(found.values())
