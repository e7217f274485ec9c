"""What a pod holds of a node, by Kubernetes' own rules."""

import math
import operator
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache, reduce
from typing import NamedTuple, Self

from kubernetes.utils import parse_quantity

from scheduler.executors.kubernetes.formats.names import GPU, Json

MB = 1 << 20
MAX_AMOUNT = Decimal(2**63)
COUNTED = ("cpu", "memory", GPU)


class Size(NamedTuple):
    millicpus: int = 0
    memory: int = 0
    """In bytes."""
    gpus: int = 0

    @classmethod
    def of(cls, quantities: Mapping[str, object]) -> Self:
        """Read a list of resources. Raises ValueError if a quantity is malformed."""
        cpu, memory, gpus = (str(quantities.get(name, 0)) for name in COUNTED)
        return cls(_amount(cpu, 1000), _amount(memory, 1), _amount(gpus, 1))

    @classmethod
    def whole(cls, cpus: int, memory_mb: int | None, gpus: int) -> Self:
        return cls(1000 * cpus, MB * (memory_mb or 0), gpus)

    def plus(self, other: "Size") -> "Size":
        return Size(*map(operator.add, self, other))

    def less(self, other: "Size") -> "Size":
        """Subtract, down to nothing."""
        return Size(*(max(ours - theirs, 0) for ours, theirs in zip(self, other, strict=True)))

    def rounded_up(self) -> tuple[int, int, int]:
        """Return CPUs, megabytes and GPUs that are enough for it. Shunter counts whole CPUs."""
        return max(-(-self.millicpus // 1000), 1), -(-self.memory // MB), self.gpus

    def rounded_down(self) -> tuple[int, int, int]:
        return self.millicpus // 1000, self.memory // MB, self.gpus


def total(sizes: Iterable[Size]) -> Size:
    return reduce(Size.plus, sizes, Size())


def largest(sizes: Iterable[Size]) -> Size:
    """Return the most of each resource."""
    return Size(*map(max, zip(Size(), *sizes, strict=True)))


def of_pod(spec: Json) -> Size:
    """Return the most that the pod holds at once.

    Init containers run one at a time, before the others. A sidecar, which is an init container
    that restarts, runs on beside all that come after it.
    """
    sidecars, while_starting = Size(), []
    for container in spec.get("initContainers") or ():
        with_it = sidecars.plus(Size.of(_requests(container)))
        while_starting.append(with_it)
        if container.get("restartPolicy") == "Always":
            sidecars = with_it
    containers = total(Size.of(_requests(each)) for each in spec.get("containers") or ())
    size = largest([sidecars.plus(containers), *while_starting])
    # A request for the pod as a whole replaces its containers'. Its limit stands in for none.
    own = spec.get("resources") or {}
    requested, limited = Size.of(own.get("requests") or {}), Size.of(own.get("limits") or {})
    size = Size(*(a or b or c for a, b, c in zip(requested, size, limited, strict=True)))
    return size.plus(Size.of(spec.get("overhead") or {}))


def uncounted(spec: Json) -> list[str]:
    """Return the devices that the pod asks for and that Shunter keeps no count of."""
    containers = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
    names = {name for each in containers for name in _requests(each) if "/" in name} - {GPU}
    return sorted(names | ({"resource claims"} if spec.get("resourceClaims") else set()))


def _requests(container: Json) -> Json:
    """A resource with a limit and no request is requested up to that limit."""
    resources = container.get("resources") or {}
    return {**(resources.get("limits") or {}), **(resources.get("requests") or {})}


@lru_cache(maxsize=4096)
def _amount(quantity: str, scale: int) -> int:
    try:
        amount = parse_quantity(quantity)
        is_sound = amount >= 0
    except (ArithmeticError, ValueError):
        is_sound = False
    if not is_sound:
        raise ValueError(f"{quantity[:50]!r} is no quantity, such as 2, 500m or 4Gi")
    return math.ceil(min(Decimal(amount), MAX_AMOUNT) * scale)
