"""Translates a script's `#SBATCH` lines into a job's fields."""

import math
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from shunter.cli.jobs import amounts, job_context
from shunter.client.shapes import JobFields
from shunter.common import directives
from shunter.errors import BadInput

OUTCOMES = {"afterok": "success", "afternotok": "failure", "afterany": "any"}
HINTS = {
    **dict.fromkeys(["output", "error"], "`shunter logs` has the job's output"),
    **dict.fromkeys(["nice", "priority"], "give --priority to `shunter submit`"),
    **dict.fromkeys(directives.PASSED_ON, "only a Slurm pool takes it"),
    "requeue": "give --retries to `shunter submit`",
    "": "it is no option",
}
SLURM_VARIABLES = {
    "SLURM_JOB_ID": "$SHUNTER_JOB_ID",
    "SLURM_JOBID": "$SHUNTER_JOB_ID",
    "SLURM_JOB_NAME": "$SHUNTER_JOB_NAME",
    "SLURM_JOB_NODELIST": "$SHUNTER_NODELIST",
    "SLURM_NODELIST": "$SHUNTER_NODELIST",
    "SLURM_JOB_NUM_NODES": "$SHUNTER_NODES",
    "SLURM_NNODES": "$SHUNTER_NODES",
    "SLURM_NODEID": "$SHUNTER_NODE_RANK",
    "SLURM_CPUS_ON_NODE": "$SHUNTER_CPUS",
    "SLURM_ARRAY_JOB_ID": "${SHUNTER_ARRAY_ID-}",
    "SLURM_ARRAY_TASK_ID": "${SHUNTER_ARRAY_INDEX-}",
}


class Ignored(Exception):
    """A directive, or a part of it, has no effect."""

    def __init__(self, why: str, part: str = "") -> None:
        self.why, self.part = why, part


class ScriptWarning(NamedTuple):
    line: int
    text: str
    option: str = ""


class SbatchScript:
    """The directives of one script, and warnings about those that have no effect."""

    def __init__(self, script: str, name: str) -> None:
        self.script, self.name = script, name
        self.fields = JobFields()
        self.sizes: dict[str, int] = {}  # They depend on one another, so they are resolved last.
        self.exports = ["ALL"]
        self.script_warnings: list[ScriptWarning] = []

        found = list(directives.read(script))
        for line, option, value in found:
            typed = "-" * min(len(option), 2) + option or repr(value)
            try:
                self._apply(option, value)
            except Ignored as ignored:
                what = f"{ignored.part} in {typed}" if ignored.part else typed
                self.script_warnings.append(
                    ScriptWarning(line, f"Ignored {what}: {ignored.why}.", option)
                )
            except ValueError as error:
                raise BadInput(f"{name}:{line}: {typed}: {error}") from None
        self._warn_of_unread_directives({each.line for each in found})

    def request(self, given: JobFields) -> JobFields:
        """Return the job's fields. Options in `given` win, and other sizes follow from them."""
        size = self.sizes.get
        all_tasks, tasks = size("ntasks") or 1, size("ntasks-per-node")
        nodes = given.get("nodes") or size("nodes") or math.ceil(all_tasks / (tasks or all_tasks))
        tasks = self._tasks_per_node(nodes)
        gpus = size("gpus-per-node") or size("gpus-per-task", 0) * tasks
        gpus = given.get("gpus", gpus or math.ceil(size("gpus", 0) / nodes))
        cpus = size("cpus-per-gpu", 0) * gpus or (size("cpus-per-task") or 1) * tasks
        cpus = given.get("cpus", cpus)
        found = JobFields(nodes=nodes, cpus=cpus, gpus=gpus)
        if memory := size("mem") or size("mem-per-cpu", 0) * cpus or size("mem-per-gpu", 0) * gpus:
            found["memory_mb"] = memory
        return self.fields | found | given

    def variables(self, job: JobFields) -> list[str]:
        """Return shell assignments for those of Slurm's variables that the script uses.

        They are not exported, or MPI and others would look for a Slurm that is not there.
        """
        tasks = self._tasks_per_node(job["nodes"])
        known = SLURM_VARIABLES | {
            "SLURM_NTASKS": str(self.sizes.get("ntasks") or tasks * job["nodes"]),
            "SLURM_CPUS_PER_TASK": f"$(((SHUNTER_CPUS + {tasks - 1}) / {tasks}))",
        }
        used = set(re.findall(r"\$\{?(SLURM_\w+)", self.script))
        found = [f"{name}=${{{name}:-{value}}}" for name, value in known.items() if name in used]
        if "SLURM_SUBMIT_DIR" in used:  # Slurm's own would be the folder of Shunter's worker.
            found.append(f"SLURM_SUBMIT_DIR={shlex.quote(job_context.folder())}")
        return found

    def warnings(self, *, uses_sbatch: bool) -> list[str]:
        found = [
            f"{self.name}:{line}: {text}"
            for line, text, option in sorted(self.script_warnings)
            if not (uses_sbatch and option in directives.PASSED_ON)
        ]
        if uses_sbatch and self.sizes.get("ntasks", 1) > 1 and "ntasks-per-node" not in self.sizes:
            found.append(f"{self.name}: --ntasks only counts CPUs. srun needs --ntasks-per-node.")
        return found

    def _tasks_per_node(self, nodes: int) -> int:
        size = self.sizes.get
        return size("ntasks-per-node") or math.ceil((size("ntasks") or 1) / nodes)

    def _apply(self, option: str, value: str) -> None:
        match option:
            case "job-name":
                self.fields["name"] = _required(value)
            case "partition":
                self.fields["pool"], *others = _required(value).split(",")
                if others:
                    raise Ignored("a job has one pool", ", ".join(others))
            case "chdir":
                self.fields["workdir"] = _required(value)
            case "array":
                self.fields["array"] = _required(value)
            case "time":
                self.fields["time_limit_s"] = amounts.seconds(value)
            case "begin":
                self.fields["not_before"] = amounts.moment(value)
            case "hold":
                self.fields["held"] = True
            case "no-requeue":
                self.fields["retries"] = 0
            case "constraint" if re.search(r"[|*\[(]", value):
                raise Ignored("only features joined by & can become labels")
            case "constraint":
                self.fields["labels"] = re.split("[&,]", _required(value))
            case "dependency":
                self.fields |= _dependency(_required(value))
            case "export":
                self.exports = _required(value).split(",")
            case "nodes":
                self.sizes[option] = amounts.whole_number(re.sub("(?<=[0-9])-[0-9]+$", "", value))
            case "ntasks" | "ntasks-per-node" | "cpus-per-task" | "cpus-per-gpu":
                self.sizes[option] = amounts.whole_number(value)
            case "mem" if re.fullmatch("0+[kmgt]?b?", value.lower()):
                raise Ignored("a job cannot ask for all of a node's memory, so name a size")
            case "mem" | "mem-per-cpu" | "mem-per-gpu":
                self.sizes[option] = amounts.megabytes(value)
            case "gpus" | "gpus-per-node" | "gpus-per-task":
                self._apply_gpus(option, value)
            case "gres":
                self._apply_gres(_required(value).split(","))
            case _:
                raise Ignored(HINTS.get(option, "Shunter has nothing like it"))

    def _apply_gpus(self, option: str, value: str, others: Sequence[str] = ()) -> None:
        kind, _, number = value.rpartition(":")
        self.sizes[option] = amounts.whole_number(number)
        if left := [f"the type {kind}", *others] if kind else others:
            raise Ignored("only the number of GPUs counts", ", ".join(left))

    def _apply_gres(self, wanted: list[str]) -> None:
        if not (gpus := next((each for each in wanted if re.match("gpu(:|$)", each)), "")):
            raise Ignored("Shunter counts only GPUs")
        counted = gpus if re.search(":[0-9]+$", gpus) else f"{gpus}:1"
        others = [each for each in wanted if each != gpus]
        self._apply_gpus("gpus-per-node", counted.removeprefix("gpu:"), others)

    def _warn_of_unread_directives(self, read: set[int]) -> None:
        last = len(directives.header(self.script))
        for number, line in enumerate(self.script.split("\n"), start=1):
            if number not in read and re.match(rf"\s*{directives.PREFIX}\s*-", line, re.IGNORECASE):
                why = "follows a command" if number > last else "does not begin with `#SBATCH `"
                self.script_warnings.append(
                    ScriptWarning(number, f"Ignored this line, which {why}.")
                )


def parse_after(text: str) -> JobFields:
    found = amounts.ids(text)
    return JobFields(
        after=[each.number for each in found if not each.is_array],
        after_arrays=[each.number for each in found if each.is_array],
    )


def _dependency(value: str) -> JobFields:
    clauses = [clause.partition(":") for clause in value.split(",")]
    kinds = {kind for kind, _, _ in clauses}
    if len(kinds) > 1 or not kinds <= OUTCOMES.keys() or "?" in value:
        raise Ignored(f"it must be of one kind: {', '.join(OUTCOMES)}")
    awaited = parse_after(":".join(ids for _, _, ids in clauses))
    return awaited | JobFields(after_outcome=OUTCOMES[kinds.pop()])


def _required(value: str) -> str:
    if not value:
        raise ValueError("It needs a value.")
    return value
