"""Which task each of a job's processes belongs to, and what each task has used so far."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import reduce

from shunter.node import procfs
from shunter.node.procfs import Process, Reaped, Usage


@dataclass(eq=False)
class Task:
    """The batch script or one task of a step, with its processes. Sizes are in KiB."""

    step: str
    rank: int
    hwm: int
    """The highest high-water mark that is accounted for. A child is born with its parent's."""
    files: int = 0
    """The most file-backed memory seen in any one of its processes."""
    reaped_hwm: int = 0
    """The highest high-water mark of its reaped processes."""
    max_faulted_kib: int = 0
    """The most memory that it could have faulted in between two polls."""
    processes: list[Process] = field(default_factory=list)
    exited: Usage = field(default_factory=Usage)
    """The usage of exited processes that no running process's usage includes."""

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (each.usage for each in self.processes), self.exited)


@dataclass
class Step:
    """A `shunter step` process, or a runner. It is Shunter's overhead, and belongs to no task."""

    caller: Task
    tasks: list[Task]
    absorbed: Usage = field(default_factory=Usage)
    """Usage that the caller will inherit by reaping it, and must not be charged for."""


class TaskAccounting:
    def __init__(self, batch: Task, runners: Container[int] = ()) -> None:
        self.batch = batch
        self.runners = runners
        """The live set of runners. They belong to no task, even before their step has begun."""
        self.tasks = [batch]
        self.steps: dict[int, Step] = {}
        self.owners: dict[int, Task] = {}
        self.processes: dict[int, Process] = {}

    def begin_step(self, pid: int, number: int, tasks: int, hwm: int, inherited: Usage) -> None:
        """Add a step. `inherited` is the usage from before its exec."""
        first = self.batch.rank * tasks
        its_tasks = [Task(str(number), first + n, hwm) for n in range(tasks)]
        step = Step(self._ancestor_task(pid), its_tasks, absorbed=inherited)
        self.owners[pid] = step.caller
        step.caller.exited = step.caller.exited.plus(inherited)
        step.caller.hwm = max(step.caller.hwm, hwm)
        self.steps[pid] = step
        self.tasks += step.tasks

    def add_reaped(self, dead: Reaped, reaper: Step | None = None) -> None:
        """Charge a process that the supervisor or a step has reaped to its task."""
        self.processes.pop(dead.pid, None)
        task = self.owners.pop(dead.pid, reaper.tasks[0] if reaper else self.batch)
        task.exited = task.exited.plus(dead.usage)
        task.reaped_hwm = max(task.reaped_hwm, dead.hwm)
        if reaper:
            reaper.absorbed = reaper.absorbed.plus(dead.usage)
            reaper.caller.hwm = max(reaper.caller.hwm, dead.hwm)

    def update(self, processes: dict[int, Process]) -> None:
        """Assign the running processes, given parents first, to their tasks."""
        self._account_for_exited(processes)
        for task in self.tasks:
            task.processes = []
        owners: dict[int, Task] = {}
        for pid, each in processes.items():
            if step := self.steps.get(each.parent):
                owners[pid] = self.owners.get(pid, step.tasks[0])
            else:  # An orphan stays with the task that it was last seen in.
                owners[pid] = owners.get(each.parent) or self.owners.get(pid, self.batch)
            if pid not in self.steps and pid not in self.runners:
                owners[pid].processes.append(each)
        self.owners, self.processes = owners, processes

    def drop_finished_tasks(self) -> None:
        """Forget the tasks that can use nothing more."""
        active = {
            self.batch,
            *(t for step in self.steps.values() for t in (step.caller, *step.tasks)),
        }
        self.tasks = [task for task in self.tasks if task.processes or task in active]

    def _ancestor_task(self, pid: int) -> Task:
        """Find a process's task through its ancestors, since no poll may have seen it yet."""
        while pid not in self.owners and (each := procfs.process(pid)):
            if step := self.steps.get(pid := each.parent):
                return step.tasks[0]
        return self.owners.get(pid, self.batch)

    def _was_auto_reaped(self, dead: Process, running: dict[int, Process]) -> bool:
        """Whether the kernel reaped it or its exited ancestors, which discards their usage."""
        while parent := self.processes.get(dead.parent):
            if parent.ignores_children or parent.pid in running:
                return parent.ignores_children
            dead = parent
        return False

    def _account_for_exited(self, running: dict[int, Process]) -> None:
        for pid, last in self.processes.items():
            if pid in running or not self._was_auto_reaped(last, running):
                continue
            if self.steps.pop(pid, None) is None:
                self.owners[pid].exited = self.owners[pid].exited.plus(last.usage)
        for pid in self.steps.keys() - running.keys():
            step = self.steps.pop(pid)
            step.caller.exited = step.caller.exited.less(step.absorbed)
