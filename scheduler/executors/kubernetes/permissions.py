"""What Shunter's account must be allowed in a cluster. deploy/kubernetes/rbac.yaml grants it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.executors.kubernetes.client import Client
from scheduler.executors.kubernetes.formats.names import EVENTS, JOBS, NODES, PODS, Resource

REVIEWS = Resource("", "authorization.k8s.io", "v1", "selfsubjectaccessreviews")


class Permission(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""

    def __str__(self) -> str:
        name = ".".join(filter(None, [self.resource.plural, self.resource.group]))
        where = f"in {self.namespace}" if self.namespace else "in the whole cluster"
        return f"{self.verb} {name}{self.subresource and '/'}{self.subresource} {where}"


def needed(namespaces: Sequence[str]) -> Iterator[Permission]:
    for resource in (NODES, PODS):
        yield from (Permission(verb, resource) for verb in ("list", "watch"))
    for namespace in namespaces:
        yield from for_workloads(JOBS, namespace)
        yield Permission("create", JOBS, "", namespace)
        yield Permission("patch", JOBS, "status", namespace)
        yield from (Permission(verb, PODS, "", namespace) for verb in ("get", "patch"))
        yield Permission("get", PODS, "log", namespace)
        yield Permission("create", EVENTS, "", namespace)


def for_workloads(resource: Resource, namespace: str) -> list[Permission]:
    verbs = ("get", "list", "watch", "patch", "delete")
    return [Permission(verb, resource, "", namespace) for verb in verbs]


def is_granted(client: Client, wanted: Permission) -> bool:
    attributes = {
        "verb": wanted.verb,
        "group": wanted.resource.group,
        "namespace": wanted.namespace,
    }
    attributes |= {"resource": wanted.resource.plural, "subresource": wanted.subresource}
    review = client.create(REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
