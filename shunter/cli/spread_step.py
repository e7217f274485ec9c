"""`shunter step` in a job whose script runs once, where it reaches the job's other nodes."""

import os
from collections.abc import Sequence

from shunter.errors import BadInput, ShunterError
from shunter.steps import layout, reservations
from shunter.steps.control import Control
from shunter.steps.launching import ThisJob
from shunter.steps.printing import Printer
from topology.fabric import hostlist


def run(command: Sequence[str], tasks: int, nodes: int | None, nodelist: str, label: bool) -> int:
    """Run so many tasks on each of the nodes, and return the highest of their exit codes."""
    if (job := ThisJob.find()) is None:
        raise BadInput("--nodes, --nodelist and --label work only in a job with `--launch once`.")
    job.wait_for_peers("shunter")
    allocation = job.allocation
    try:
        named = hostlist.expand(nodelist, limit=len(allocation["nodes"]))
    except ValueError as error:
        raise BadInput(f"--nodelist: {error}") from None
    if strangers := set(named) - set(allocation["nodes"]):
        raise BadInput(f"--nodelist: The job does not have {hostlist.fold(sorted(strangers))}.")
    nodes = nodes or len(named or allocation["nodes"])
    size = layout.StepSize(nodes, nodes * tasks, cpus_per_task=0, included=named)
    parts = layout.place(size, reservations.whole(allocation), allocation["gpus"])
    orders = job.orders(command, size, parts, job.next_step_number(), os.environ, input_to=[0])
    if not (remotes := job.reach(orders)):
        return 0
    width = len(str(size.tasks - 1)) * label
    stdout, stderr = (
        Printer(lambda _: 1, label_width=width),
        Printer(lambda _: 2, label_width=width),
    )
    control = Control(remotes, stdout, stderr, grace_s=allocation["grace_s"])
    status = control.run()
    if control.problem:
        raise ShunterError(control.problem)
    return status
