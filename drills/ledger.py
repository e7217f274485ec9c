"""What the jobs themselves wrote: one file, to which each appends a line now and then.

The order of the lines is the only clock. A job is known to have lived from its first to its last.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

STEP_S = 0.2

FUNCTIONS = """\
say() {{
    echo $1 $$ $SHUNTER_JOB_ID $SHUNTER_TRY $SHUNTER_NODE_RANK $SHUNTER_NODE \\
        $CUDA_VISIBLE_DEVICES >> {file}
}}
work() {{ for ((n = $1; n > 0; n--)); do sleep {step_s}; say alive; done; }}
"""


class Part(NamedTuple):
    job: int
    try_number: int
    rank: int
    node: str


@dataclass
class Life:
    """One run of a script."""

    part: Part
    gpus: tuple[int, ...]
    first: int
    last: int
    has_ended: bool = False


class Ledger:
    def __init__(self, file: Path) -> None:
        self.file = file
        file.touch()

    def script(self, body: str) -> str:
        """The body may call `work STEPS`."""
        functions = FUNCTIONS.format(file=shlex.quote(str(self.file)), step_s=STEP_S)
        return f"{functions}say began\n{body}\nsay ended\n"

    def has_begun(self, job: int) -> bool:
        return bool(re.search(rf"^began \d+ {job} ", self.file.read_text(), re.MULTILINE))

    def lives(self) -> list[Life]:
        lives: list[Life] = []
        latest: dict[tuple[str, Part], Life] = {}
        whole_lines = self.file.read_text().split("\n")[:-1]
        for number, line in enumerate(whole_lines):
            word, pid, job, try_number, rank, node, *gpus = line.replace(",", " ").split()
            part = Part(int(job), int(try_number), int(rank), node)
            if word == "began" or (pid, part) not in latest:
                lives.append(Life(part, tuple(map(int, gpus)), number, number))
                latest[pid, part] = lives[-1]
            life = latest[pid, part]
            life.last, life.has_ended = number, word == "ended"
        return lives
