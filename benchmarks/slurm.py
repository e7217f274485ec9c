"""Mirroring a long queue of a real Slurm. docs/performance.md gives the method."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.django_setup import set_up_django
from benchmarks.figure import Figure
from tests.support.slurm import Slurm
from tests.support.waiting import until

JOBS, ROUNDS, SETTLE_S = 10_000, 5, 4
SHAPES = [(f"-n{cpus}", f"-t{minutes}") for cpus in (1, 2, 4, 8) for minutes in (10, 60, 240)]


def measure() -> Iterator[Figure]:
    with Slurm() as slurm, tempfile.TemporaryDirectory() as folder:
        slurm.sbatch("sleep 3600", "-N2", "-n16")
        until(lambda: slurm.run("squeue", "-h", "-t", "running"), "the nodes to be full")
        with ThreadPoolExecutor(4) as threads:
            options = ((*SHAPES[n % len(SHAPES)], f"-Jjob{n}") for n in range(JOBS))
            list(threads.map(lambda each: slurm.sbatch("true", *each), options))
        until(lambda: "None" not in slurm.run("squeue", "-h", "-t", "pending", "-o", "%r"))
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            yield from child.submit(_time_polls, Path(folder, "home"), str(slurm.conf)).result()


def _time_polls(home: Path, conf: str) -> list[Figure]:
    set_up_django(home)
    from benchmarks.mirrored import Mirrored

    mirrored, figures = Mirrored(conf), []
    for label, prepare in (
        (f"Mirroring {JOBS:,} pending jobs anew, beyond squeue's time", mirrored.forget),
        ("  with the first in line cancelled", mirrored.cancel_the_first),
        ("  with the queue unchanged", lambda: None),
    ):
        polls = []
        time.sleep(SETTLE_S)  # Slurm's own scheduler moves the reasons on after a change.
        mirrored.poll()
        for _ in range(ROUNDS):
            prepare()
            time.sleep(0.2)
            polls.append(mirrored.poll())
        overhead_s = statistics.median(each.took_s - each.squeue_s for each in polls)
        figures.append(Figure(label, overhead_s, at_most=1))
        figures.append(Figure("    of which sinfo", statistics.median(x.sinfo_s for x in polls)))
        figures.append(
            Figure("    jobs whose rows were updated", max(each.written for each in polls), "")
        )
    assert figures[-1].value == 0, figures
    assert mirrored.explained() == JOBS - ROUNDS
    return [*figures, Figure("squeue's own time", statistics.median(x.squeue_s for x in polls))]
