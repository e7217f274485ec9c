"""One file, to which every job appends lines as it runs.

A job is known to have run from its first line to its last, so their order shows which overlapped.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

STEP_S = 0.2

FUNCTIONS = """\
say() {{
    printf -v now '%(%s)T' -1
    echo $now $1 $$ $SHUNTER_JOB_ID $SHUNTER_TRY $SHUNTER_NODE_RANK $SHUNTER_NODE \\
        $CUDA_VISIBLE_DEVICES >> {file}
}}
work() {{ for ((n = $1; n > 0; n--)); do sleep {step_s}; say alive; done; }}
"""


class AttemptId(NamedTuple):
    job: int
    try_number: int
    rank: int
    node: str


@dataclass
class Execution:
    """One run of a script. `first` and `last` are line numbers in the log."""

    attempt_id: AttemptId
    gpus: tuple[int, ...]
    first: int
    last: int
    began_at: int
    """In Unix time."""
    has_ended: bool = False


class JobLog:
    def __init__(self, file: Path) -> None:
        self.file = file
        file.touch()

    def script(self, body: str) -> str:
        """Wrap a script so that it logs its start and end. The body may call `work STEPS`."""
        functions = FUNCTIONS.format(file=shlex.quote(str(self.file)), step_s=STEP_S)
        return f"{functions}say began\n{body}\nsay ended\n"

    def has_begun(self, job: int) -> bool:
        return bool(re.search(rf"^\d+ began \d+ {job} ", self.file.read_text(), re.MULTILINE))

    def executions(self) -> list[Execution]:
        executions: list[Execution] = []
        latest: dict[tuple[str, AttemptId], Execution] = {}
        whole_lines = self.file.read_text().split("\n")[:-1]
        for number, line in enumerate(whole_lines):
            at, word, pid, job, try_number, rank, node, *gpus = line.replace(",", " ").split()
            attempt_id = AttemptId(int(job), int(try_number), int(rank), node)
            if word == "began" or (pid, attempt_id) not in latest:
                executions.append(
                    Execution(attempt_id, tuple(map(int, gpus)), number, number, int(at))
                )
                latest[pid, attempt_id] = executions[-1]
            execution = latest[pid, attempt_id]
            execution.last, execution.has_ended = number, word == "ended"
        return executions
