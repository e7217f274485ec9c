"""Which nodes a pod may run on, by Kubernetes' rules for selectors, affinity and taints."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self

NAME = "metadata.name"
"""As a requirement's key, this stands for the node's name."""


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{self.value and '='}{self.value}:{self.effect}"


class Toleration(NamedTuple):
    """An empty key or effect stands for any, and so does a value of None."""

    key: str
    value: str | None
    effect: str

    def covers(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
            case "Gt" | "Lt" if len(self.values) == 1 and _are_integers(value, *self.values):
                difference = int(value or 0) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


Term = tuple[Requirement, ...]
"""A node must meet all of these. As in Kubernetes, no node meets an empty term."""


class NodeRules(NamedTuple):
    conditions: tuple[tuple[Term, ...], ...] = ()
    """A node must meet one term of each."""
    tolerations: tuple[Toleration, ...] = ()
    packs: bool = False
    """Whether several of the job's parts may share a node, as a Job's pods may."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read what `_asdict` gave, once that has been through JSON."""
        conditions = tuple(
            tuple(tuple(Requirement(key, op, tuple(of)) for key, op, of in t) for t in terms)
            for terms in stored["conditions"]
        )
        return cls(conditions, tuple(map(Toleration._make, stored["tolerations"])), stored["packs"])

    def selects(self, name: str, labels: frozenset[str]) -> bool:
        """Return whether a node meets the conditions. Its labels are written as `key=value`."""
        found = _as_mapping(name, labels) if self.conditions else {}
        return all(
            any(term and all(each.is_met_by(found) for each in term) for term in terms)
            for terms in self.conditions
        )

    def untolerated(self, taints: frozenset[Taint]) -> list[Taint]:
        return sorted(t for t in taints if not any(each.covers(t) for each in self.tolerations))


@lru_cache(maxsize=20_000)
def _as_mapping(name: str, labels: frozenset[str]) -> dict[str, str]:
    return {key: value for key, _, value in (each.partition("=") for each in labels)} | {NAME: name}


def _are_integers(*texts: str | None) -> bool:
    return all(re.fullmatch(r"[+-]?[0-9]{1,18}", text or "") for text in texts)
