"""Which task each of a job's processes belongs to, and what each task has used so far."""

from dataclasses import dataclass, field
from functools import reduce

from shunter.node.procfs import Process, Reaped, Usage


@dataclass(eq=False)
class Task:
    step: str
    rank: int
    mark: int
    """The highest high-water mark that is accounted for. A child is born with its parent's."""
    files: int = 0
    """The most that one of its processes has been seen to have mapped."""
    processes: list[Process] = field(default_factory=list)
    gone: Usage = field(default_factory=Usage)
    """What is in no living process's usage."""

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (each.usage for each in self.processes), self.gone)


@dataclass
class Step:
    """A `shunter step` process. It is Shunter's overhead, and belongs to no task."""

    caller: Task
    tasks: list[Task]
    absorbed: Usage = field(default_factory=Usage)
    """What the caller will gain by reaping it, and must not be charged."""


class Census:
    def __init__(self, batch: Task) -> None:
        self.batch = batch
        self.tasks = [batch]
        self.steps: dict[int, Step] = {}
        self.steps_begun = 0
        self.owners: dict[int, Task] = {}
        self.processes: dict[int, Process] = {}

    def begin_step(self, pid: int, tasks: int, mark: int) -> int:
        number, first = self.steps_begun, self.batch.rank * tasks
        step = Step(
            self.owners.get(pid, self.batch),
            [Task(str(number), first + n, mark) for n in range(tasks)],
        )
        step.caller.mark = max(step.caller.mark, mark)
        self.steps[pid] = step
        self.tasks += step.tasks
        self.steps_begun += 1
        return number

    def credit(self, dead: Reaped, reaper: Step | None = None) -> Task:
        """For a process that the supervisor or a step has reaped. Returns its task."""
        self.processes.pop(dead.pid, None)
        task = self.owners.pop(dead.pid, reaper.tasks[0] if reaper else self.batch)
        task.gone = task.gone.plus(dead.usage)
        if reaper:
            reaper.absorbed = reaper.absorbed.plus(dead.usage)
            reaper.caller.mark = max(reaper.caller.mark, dead.mark)
        return task

    def count(self, processes: dict[int, Process]) -> None:
        """Take a new list of the living, parents first."""
        self._settle_with_the_dead(processes)
        for task in self.tasks:
            task.processes = []
        owners: dict[int, Task] = {}
        for pid, each in processes.items():
            if step := self.steps.get(each.parent):
                owners[pid] = self.owners.get(pid, step.tasks[0])
            else:  # An orphan stays with the task that it was last seen in.
                owners[pid] = owners.get(each.parent) or self.owners.get(pid, self.batch)
            if pid not in self.steps:
                owners[pid].processes.append(each)
        self.owners, self.processes = owners, processes

    def retire(self) -> None:
        """Forget the tasks that can use nothing more."""
        going = {
            self.batch,
            *(t for step in self.steps.values() for t in (step.caller, *step.tasks)),
        }
        self.tasks = [task for task in self.tasks if task.processes or task in going]

    def _settle_with_the_dead(self, living: dict[int, Process]) -> None:
        for pid, last in self.processes.items():
            parent = self.processes.get(last.parent)
            if pid in living or not (parent and parent.ignores_children):
                continue
            if self.steps.pop(pid, None) is None:
                self.owners[pid].gone = self.owners[pid].gone.plus(last.usage)
        for pid in self.steps.keys() - living.keys():
            step = self.steps.pop(pid)
            step.caller.gone = step.caller.gone.less(step.absorbed)
