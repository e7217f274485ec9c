"""A cluster at one moment, and what follows from its objects together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from scheduler.executors.kubernetes.formats.objects import Node, Outcome, Pod, Workload
from scheduler.executors.kubernetes.formats.sizes import Size


@dataclass(frozen=True)
class ClusterState:
    nodes: Mapping[str, Node]
    """By name."""
    workloads: Mapping[str, Workload]
    """Those with the pool's label, by UID."""
    deleted: Mapping[str, Workload]
    """The last state of those that lately were deleted or lost the label."""
    pods: Mapping[str, Sequence[Pod]]
    """By their owner's UID, with finished ones that were deleted lately."""
    watched: Set[tuple[str, str]]
    """The kinds and namespaces of `workloads`. Of any other, nothing is known."""

    def pods_of(self, uid: str) -> Sequence[Pod]:
        return self.pods.get(uid, ())

    def has_live_pods(self, uid: str) -> bool:
        return any(pod.is_live for pod in self.pods_of(uid))

    def outcome(self, workload: Workload) -> Outcome | None:
        """Return how it ended. A Job's controller says so only a second after its last pod."""
        if workload.outcome or not workload.completions:
            return workload.outcome
        pods = self.pods_of(workload.uid)
        # A pod that is stopped may exit with 0 too.
        is_clean = not any(pod.is_live or pod.failure or pod.is_deleted for pod in pods)
        return Outcome(True, False, "") if is_clean and len(pods) >= workload.completions else None

    @cached_property
    def held(self) -> dict[str, dict[str, Size]]:
        """What live pods hold, by node and then by owner."""
        held: defaultdict[str, dict[str, Size]] = defaultdict(dict)
        for owner, pods in self.pods.items():
            for pod in (each for each in pods if each.is_live and each.node):
                held[pod.node][owner] = held[pod.node].get(owner, Size()).plus(pod.size)
        return held
