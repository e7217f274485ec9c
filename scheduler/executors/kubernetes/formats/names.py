"""The labels, annotations and kinds by which Shunter and a cluster know each other's objects."""

from typing import Any, NamedTuple

Json = dict[str, Any]

POOL_LABEL = "shunter/pool"
JOB = "shunter/job"
REASON = "shunter/reason"
SUBMITTED = "shunter/submitted"
"""On a Job that Shunter made, its own name. A copy under another name is therefore adopted."""
ADMISSION = "shunter/admission"
"""Names the try for which an object was last unsuspended, so that none is admitted twice."""
NODE = "shunter/node"
"""The node that Shunter chose for a pod, which may not be bound to it yet."""
GATE = "shunter/placement"
GPU = "nvidia.com/gpu"


class Resource(NamedTuple):
    kind: str
    group: str
    version: str
    plural: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["apis" if self.group else "api", self.api_version]
        parts += [namespace and f"namespaces/{namespace}", self.plural, name, subresource]
        return "/" + "/".join(filter(None, parts))


NODES = Resource("Node", "", "v1", "nodes")
PODS = Resource("Pod", "", "v1", "pods")
EVENTS = Resource("Event", "", "v1", "events")
JOBS = Resource("Job", "batch", "v1", "jobs")
WORKFLOWS = Resource("Workflow", "argoproj.io", "v1alpha1", "workflows")
WORKLOADS = {each.kind: each for each in (JOBS, WORKFLOWS)}


def annotations(raw: Json) -> dict[str, str]:
    return raw["metadata"].get("annotations") or {}
