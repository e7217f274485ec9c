"""Keeps the steps of one script from taking the same CPUs and GPUs.

Each running step has a file in the job's folder, which it holds locked. So a step that is killed
leaves nothing reserved.
"""

import fcntl
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shunter.common.node_protocol import Allocation
from shunter.steps import layout
from shunter.steps.layout import Free, NoLayout, Part, StepSize

POLL_S = 0.1


def whole(allocation: Allocation) -> dict[str, Free]:
    size = allocation["cpus"], allocation["gpus"]
    return {node: Free(size[0], list(range(size[1]))) for node in allocation["nodes"]}


@contextmanager
def reserved(
    size: StepSize, allocation: Allocation, folder: Path, while_waiting: Callable[[], None]
) -> Iterator[list[Part]]:
    """Wait until other steps leave enough free, and hold that for the length of the block."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="waiting-") as own:
        fcntl.flock(own, fcntl.LOCK_EX)
        name = Path(own.name)
        held = name.with_name(name.name.replace("waiting", "step"))
        while True:
            with (folder / "lock").open("w") as lock, suppress(NoLayout):
                fcntl.flock(lock, fcntl.LOCK_EX)
                parts = layout.place(size, _free(allocation, folder), allocation["gpus"])
                own.write(json.dumps(parts))
                own.flush()
                held.hardlink_to(name)
                break
            while_waiting()
            time.sleep(POLL_S)
        yield parts


def _free(allocation: Allocation, folder: Path) -> dict[str, Free]:
    free = whole(allocation)
    for path in folder.glob("step-*"):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                for part in (Part(*each) for each in json.load(file)):
                    cpus, gpus = free[part.node]
                    free[part.node] = Free(
                        cpus - part.cpus, [n for n in gpus if n not in part.gpus]
                    )
            else:
                path.unlink()
    return free
