"""The nodes that `sinfo -N` lists, once for each partition that they are in."""

import re
from typing import NamedTuple

from scheduler.engine import Request
from scheduler.executors.slurm.formats import layout, values

COLUMNS = (
    *("NodeList", "PartitionName", "StateComplete", "StateLong", "CPUsState", "Memory"),
    *("AllocMem", "FreeMem", "CPUsLoad", "Gres", "GresUsed", "Features", "Reason"),
)
DOWN = {"down", "error", "future", "unknown", "inval", "invalid_reg", "not_responding"}
DRAINED = {"drain", "drained", "draining", "fail", "failing", "maint", "maintenance"}


class Size(NamedTuple):
    cpus: int
    memory_mb: int
    gpus: int

    def holds(self, request: Request) -> bool:
        return (
            self.cpus >= request.cpus
            and self.memory_mb >= request.memory_mb
            and self.gpus >= request.gpus
        )

    def lacks(self, request: Request) -> list[str]:
        """Return the resources of which it has less than the request."""
        return [name for name in self._fields if getattr(self, name) < getattr(request, name)]


class Host(NamedTuple):
    name: str
    partition: str
    size: Size
    taken: Size
    is_down: bool
    is_drained: bool
    features: tuple[str, ...]
    note: str
    """Why an admin, or Slurm, has taken it out of service."""

    @property
    def is_available(self) -> bool:
        return not self.is_down and not self.is_drained

    @property
    def free(self) -> Size:
        return Size(*(total - taken for total, taken in zip(self.size, self.taken, strict=True)))


def read(text: str, token: str) -> list[Host]:
    rows = layout.rows(text, COLUMNS, token)
    return [_host(dict(zip(COLUMNS, row, strict=True))) for row in rows if row[0]]


def partitions(text: str) -> list[str]:
    """Read the names from `scontrol show partition`. It lists those with no visible node too."""
    return re.findall(r"^PartitionName=(\S+)", text, re.MULTILINE)


def _host(row: dict[str, str]) -> Host:
    words = set(re.findall("[a-z_]+", f"{row['StateComplete']} {row['StateLong']}".lower()))
    cpus = [values.count(part) for part in row["CPUsState"].split("/")]
    return Host(
        name=row["NodeList"],
        partition=row["PartitionName"],
        size=Size(max(cpus[-1], 1), values.megabytes(row["Memory"]), values.gpus(row["Gres"])),
        taken=Size(cpus[0], values.megabytes(row["AllocMem"]), values.gpus(row["GresUsed"])),
        is_down=bool(words & DOWN) or row["StateLong"].endswith("*"),
        is_drained=bool(words & DRAINED),
        features=tuple(filter(None, values.text(row["Features"]).split(","))),
        note=values.text(row["Reason"]),
    )
