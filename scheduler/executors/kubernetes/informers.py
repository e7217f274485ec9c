"""Copies of a cluster's objects, kept current by watching."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from scheduler.executors.kubernetes.client import Client, Refused, Unreachable
from scheduler.executors.kubernetes.formats import names
from scheduler.executors.kubernetes.formats.names import Json, Resource
from scheduler.executors.kubernetes.formats.objects import Node, Pod, Workload
from scheduler.executors.kubernetes.formats.state import ClusterState

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_S = 1
KEEP_DELETED_S = 600


class Informer(Generic[T]):
    """Lists one kind of object, and then follows its changes in a thread. Keys are UIDs."""

    def __init__(
        self,
        client: Client,
        path: str,
        selector: str,
        read: Callable[[Json], T],
        on_change: Callable[[T | None, T | None], object],
    ) -> None:
        self._client, self._path, self._selector = client, path, selector
        self._read, self._on_change = read, on_change
        self._objects: dict[str, T] = {}
        self._stopping = threading.Event()
        self.trouble: str | None = None
        """Why the copy is out of date; "" if it is current, and None until that is first known."""
        threading.Thread(target=self._follow, name=f"watch {path}", daemon=True).start()

    def objects(self) -> dict[str, T]:
        return self._objects.copy()

    def stop(self) -> None:
        """The thread ends with its next event, which the server sends about once a minute."""
        self._stopping.set()

    def _follow(self) -> None:
        while not self._stopping.is_set():
            try:
                version = self._list()
                while not self._stopping.is_set():
                    version = self._watch(version)
            except (Refused, Unreachable) as error:
                if getattr(error, "status", None) == 410:
                    continue  # Changes that old are forgotten, so it lists again.
                self._set_trouble(str(error))
            except Exception as error:
                log.exception("Cannot follow %s", self._path)
                self._set_trouble(f"{self._path} cannot be read: {type(error).__name__}")
            self._stopping.wait(RETRY_S)

    def _list(self) -> str:
        found: dict[str, T] = {}
        for page in self._client.pages(self._path, self._selector):
            found |= {each["metadata"]["uid"]: self._read(each) for each in page["items"]}
        self._objects = found
        self._set_trouble("")
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        began = time.monotonic()
        for event in self._client.watch(self._path, self._selector, version):
            if self._stopping.is_set():
                break
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._store(
                    metadata["uid"], self._read(event["object"]), event["type"] == "DELETED"
                )
        self._stopping.wait(RETRY_S - (time.monotonic() - began))  # A proxy may hang up at once.
        return version

    def _store(self, uid: str, now: T, is_deleted: bool) -> None:
        if is_deleted:
            self._on_change(now, None)  # First, so that it is never in neither place.
            self._objects.pop(uid, None)
            self._on_change(None, None)
        elif (before := self._objects.get(uid)) != now:
            self._objects[uid] = now
            self._on_change(before, now)

    def _set_trouble(self, trouble: str) -> None:
        self.trouble = trouble
        self._on_change(None, None)


class ClusterView:
    """All that one pool watches. `on_change` is called from the watching threads."""

    def __init__(
        self, client: Client, pool: str, selector: str, on_change: Callable[[], object]
    ) -> None:
        self._client, self._selector, self._on_change = (
            client,
            f"{names.POOL_LABEL}={pool}",
            on_change,
        )
        self._nodes = Informer(client, names.NODES.path(), selector, Node.of, self._changed)
        self._pods = Informer(client, names.PODS.path(), "", Pod.of, self._pod_changed)
        self._workloads: dict[tuple[Resource, str], Informer[Workload]] = {}
        self._deleted: dict[str, tuple[float, Workload]] = {}
        self._deleted_pods: dict[str, tuple[float, Pod]] = {}

    def watch(self, resource: Resource, namespace: str) -> None:
        if (resource, namespace) not in self._workloads:
            path, read = resource.path(namespace), partial(Workload.of, resource)
            informer = Informer(self._client, path, self._selector, read, self._workload_changed)
            self._workloads[resource, namespace] = informer

    def stop(self) -> None:
        for each in self._informers():
            each.stop()

    @property
    def trouble(self) -> str | None:
        """Why it is out of date; "" if it is current, and None while it is first being read."""
        found = [each.trouble for each in self._informers()]
        return next(filter(None, found), None if None in found else "")

    def state(self) -> ClusterState:
        informers = list(self._workloads.values())
        workloads = {uid: each for found in informers for uid, each in found.objects().items()}
        # After the workloads, so that an ending is not seen without the pods that explain it.
        live = {each.path: each for each in self._pods.objects().values()}
        pods = defaultdict(list)
        for pod in (_recent(self._deleted_pods) | live).values():
            pods[pod.owner].append(pod)
        nodes = {each.name: each for each in sorted(self._nodes.objects().values())}
        watched = {(resource.kind, namespace) for resource, namespace in self._workloads}
        return ClusterState(nodes, workloads, _recent(self._deleted), dict(pods), watched)

    def _informers(self) -> list[Informer[Any]]:
        return [self._nodes, self._pods, *self._workloads.values()]

    def _changed(self, before: object, now: object) -> None:
        self._on_change()

    def _pod_changed(self, before: Pod | None, now: Pod | None) -> None:
        if before and not now and not before.is_live:
            self._deleted_pods[before.path] = time.monotonic(), before
        self._on_change()

    def _workload_changed(self, before: Workload | None, now: Workload | None) -> None:
        if before and not now:
            self._deleted[before.uid] = time.monotonic(), before
        if not (before and now and before._replace(explained=now.explained) == now):
            self._on_change()


def _recent(deleted: dict[str, tuple[float, T]]) -> dict[str, T]:
    for key, (at, _) in deleted.copy().items():
        if at < time.monotonic() - KEEP_DELETED_S:
            deleted.pop(key, None)
    return {key: each for key, (_, each) in deleted.copy().items()}
