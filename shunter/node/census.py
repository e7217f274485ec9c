"""Which task each of a job's processes belongs to, and what each task has used so far."""

from dataclasses import dataclass, field
from functools import reduce

from shunter.node import procfs
from shunter.node.procfs import Process, Reaped, Usage


@dataclass(eq=False)
class Task:
    step: str
    rank: int
    mark: int
    """The highest high-water mark that is accounted for. A child is born with its parent's."""
    files: int = 0
    """The most that one of its processes has been seen to have mapped."""
    dead_mark: int = 0
    """The highest that a reaped process has brought."""
    most_faulted: int = 0
    """The most memory that it could have been given between two looks."""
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

    def begin_step(self, pid: int, tasks: int, mark: int, inherited: Usage) -> int:
        """`inherited` is what the process had used before it became a step, by exec."""
        number, first = self.steps_begun, self.batch.rank * tasks
        its_tasks = [Task(str(number), first + n, mark) for n in range(tasks)]
        step = Step(self._task_above(pid), its_tasks, absorbed=inherited)
        self.owners[pid] = step.caller
        step.caller.gone = step.caller.gone.plus(inherited)
        step.caller.mark = max(step.caller.mark, mark)
        self.steps[pid] = step
        self.tasks += step.tasks
        self.steps_begun += 1
        return number

    def credit(self, dead: Reaped, reaper: Step | None = None) -> None:
        """For a process that the supervisor or a step has reaped."""
        self.processes.pop(dead.pid, None)
        task = self.owners.pop(dead.pid, reaper.tasks[0] if reaper else self.batch)
        task.gone = task.gone.plus(dead.usage)
        task.dead_mark = max(task.dead_mark, dead.mark)
        if reaper:
            reaper.absorbed = reaper.absorbed.plus(dead.usage)
            reaper.caller.mark = max(reaper.caller.mark, dead.mark)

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

    def _task_above(self, pid: int) -> Task:
        """For a process that no look may have seen yet."""
        while pid not in self.owners and (each := procfs.process(pid)):
            if step := self.steps.get(pid := each.parent):
                return step.tasks[0]
        return self.owners.get(pid, self.batch)

    def _was_reaped_by_nobody(self, dead: Process, living: dict[int, Process]) -> bool:
        """Or by a parent that has since gone that way itself."""
        while parent := self.processes.get(dead.parent):
            if parent.ignores_children or parent.pid in living:
                return parent.ignores_children
            dead = parent
        return False

    def _settle_with_the_dead(self, living: dict[int, Process]) -> None:
        for pid, last in self.processes.items():
            if pid in living or not self._was_reaped_by_nobody(last, living):
                continue
            if self.steps.pop(pid, None) is None:
                self.owners[pid].gone = self.owners[pid].gone.plus(last.usage)
        for pid in self.steps.keys() - living.keys():
            step = self.steps.pop(pid)
            step.caller.gone = step.caller.gone.less(step.absorbed)
