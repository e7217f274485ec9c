"""From tasks, CPUs and GPUs as sbatch counts them, to the same amount on each of some nodes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.sbatch import values
from scheduler.sbatch.options import Options
from scheduler.sbatch.values import Gpus, NodeRange, get
from shunter.common import amounts


class Shape(NamedTuple):
    """A job's size, as its fields have it."""

    nodes: int
    cpus: int
    gpus: int
    memory_mb: int | None


class Sizes:
    """The sizes that the options allow. The fields in `given` win, and the others follow them."""

    def __init__(self, options: Options, given: Mapping[str, Any] = {}) -> None:
        self.options, self.given = options, given
        self.node_range = get(options, "nodes", values.node_range)
        self.hosts = get(options, "nodelist", values.hosts) or []
        self.tasks_per_node = get(options, "ntasks-per-node", amounts.whole_number)
        self.tasks_per_gpu = get(options, "ntasks-per-gpu", values.count)
        self.cpus_per_task = get(options, "cpus-per-task", values.count)
        self.cpus_per_gpu = get(options, "cpus-per-gpu", amounts.whole_number) or 0
        self.min_cpus = get(options, "mincpus", amounts.whole_number) or 1
        self.memory_mb = get(options, "mem", values.memory_mb)
        self.memory_per_cpu = get(options, "mem-per-cpu", values.memory_mb) or 0
        self.memory_per_gpu = get(options, "mem-per-gpu", values.memory_mb) or 0

        gres, none = get(options, "gres", values.gres), Gpus(0)
        in_all = get(options, "gpus", values.gpus) or none
        per_task = get(options, "gpus-per-task", values.gpus) or none
        per_node = get(options, "gpus-per-node", values.gpus) or (gres and gres.gpus) or none
        self.gpus, self.gpus_per_task = in_all.number, per_task.number
        self.gpus_per_node = per_node.number
        self.gpu_type = per_node.type or per_task.type or in_all.type
        self.tasks = get(options, "ntasks", values.count) or self._tasks_for_gpus()

    @property
    def wants_all_memory(self) -> bool:
        return self.memory_mb == 0 and "memory_mb" not in self.given

    @property
    def wants_max_nodes(self) -> bool:
        """Whether it should get as many nodes as are free, as Slurm gives a range."""
        fewest, most = self.node_range or (None, None)
        return bool(fewest and fewest != most and "use-min-nodes" not in self.options)

    @property
    def names_several_nodes(self) -> bool:
        """Whether it asks for several nodes outright, and does not only come to need them."""
        asked = self.given.get("nodes") or (self.node_range and self.node_range.fewest)
        return (asked or self._nodes_for_tasks()) > 1

    @property
    def may_add_nodes(self) -> bool:
        """Whether it may need more nodes than `--nodelist` names."""
        return self._node_counts()[1] > len(self.hosts)

    def shapes(self, max_nodes: int) -> Iterator[Shape]:
        """Yield the shapes that would do, with the fewest nodes first. There is always one."""
        fewest, most = self._node_counts()
        yield (previous := self.shape(fewest))
        for nodes in range(fewest + 1, min(most, max_nodes) + 1):
            shape = self.shape(nodes)
            if self.wants_max_nodes or shape._replace(nodes=previous.nodes) != previous:
                yield (previous := shape)

    def shape(self, nodes: int) -> Shape:
        tasks = self.tasks_per_node or math.ceil((self.tasks or 1) / nodes)
        gpus = self.gpus_per_node or math.ceil(self.gpus / nodes) or self.gpus_per_task * tasks
        if self.tasks_per_gpu:
            gpus = gpus or math.ceil(tasks / self.tasks_per_gpu)
            tasks = max(tasks, gpus * self.tasks_per_gpu)
        gpus = self.given.get("gpus", gpus)
        for_tasks = (self.cpus_per_task or 1) * (1 if "overcommit" in self.options else tasks)
        cpus = self.given.get("cpus", max(self.cpus_per_gpu * gpus or for_tasks, self.min_cpus))
        memory = self.memory_mb or self.memory_per_cpu * cpus or self.memory_per_gpu * gpus
        return Shape(nodes, cpus, gpus, self.given.get("memory_mb", memory or None))

    def task_count(self, nodes: int, gpus_per_node: int) -> int | None:
        """Return SLURM_NTASKS for a job of this size. It is None unless an option implies it."""
        per_node = self.tasks_per_node or (self.tasks_per_gpu or 0) * gpus_per_node
        return self.tasks or per_node * nodes or None

    def _tasks_for_gpus(self) -> int | None:
        if self.gpus_per_task and not self.tasks_per_node:
            return self.gpus // self.gpus_per_task or None
        return self.gpus * (self.tasks_per_gpu or 0) or None

    def _nodes_for_tasks(self) -> int:
        return math.ceil((self.tasks or 1) / self.tasks_per_node) if self.tasks_per_node else 1

    def _node_counts(self) -> tuple[int, int]:
        if nodes := self.given.get("nodes"):
            return nodes, nodes
        if self.node_range is None:
            fewest = max(self._nodes_for_tasks(), len(self.hosts))
            may_spread = not self.tasks_per_node and "cpus" not in self.given
            return fewest, max(fewest, (self.tasks or self.gpus) * may_spread)
        asked: NodeRange = self.node_range
        # Slurm gives no node that would have no task.
        most = min(asked.most, self.tasks or asked.most)
        fewest = max(asked.fewest or 1, self._nodes_for_tasks(), len(self.hosts))
        return min(fewest, most), most
