"""What a topology file says, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Kind(StrEnum):
    TREE = "tree"
    BLOCK = "block"
    FLAT = "flat"
    RING = "ring"
    TORUS = "torus3d"

    @property
    def part(self) -> str:
        """What its groups of nodes are called."""
        return {Kind.TREE: "switch", Kind.TORUS: "torus"}.get(self, self.value)


class Format(StrEnum):
    CONF = "conf"
    YAML = "yaml"
    SCONTROL = "scontrol"


class Severity(StrEnum):
    ERROR = "error"
    """Slurm would not start."""
    WARNING = "warning"
    """Slurm would start, and log a warning."""
    NOTE = "note"
    """Slurm would say nothing."""


class Finding(NamedTuple):
    severity: Severity
    code: str
    line: int
    message: str
    """What is wrong, and how to fix it."""


@dataclass(frozen=True, slots=True)
class Group:
    """A switch, block, ring or torus. Only a switch has children, and then no nodes."""

    name: str
    nodes: Sequence[str] = ()
    children: Sequence[str] = ()
    link_speed: int | None = field(default=None, compare=False)
    geometry: Mapping[str, Any] = field(default_factory=dict)
    """A torus's other keys. They do not affect routing, and are kept for export."""
    line: int = field(default=1, compare=False)


@dataclass(frozen=True, slots=True)
class Topology:
    name: str
    kind: Kind
    groups: Sequence[Group] = ()
    block_sizes: Sequence[int] = ()
    is_default: bool = False
    line: int = field(default=1, compare=False)
    options: Mapping[str, bool] = field(default_factory=dict)
    """A flat topology's options. They do not affect routing, and are kept for export."""

    def nodes(self) -> dict[str, None]:
        return {node: None for group in self.groups for node in group.nodes}


@dataclass(frozen=True, slots=True)
class Document:
    format: Format
    findings: Sequence[Finding]
    topologies: Sequence[Topology] = ()
    """Empty if the file has no clear meaning."""
    cluster: Sequence[str] | None = None
    """The nodes in slurm.conf's order, if they were given."""

    @property
    def in_effect(self) -> Topology:
        """The topology that Slurm routes messages by."""
        return next((each for each in self.topologies if each.is_default), self.topologies[0])

    @property
    def has_errors(self) -> bool:
        return any(finding.severity is Severity.ERROR for finding in self.findings)

    def nodes(self) -> Sequence[str]:
        if self.cluster is not None:
            return self.cluster
        return list({node: None for each in self.topologies for node in each.nodes()})
