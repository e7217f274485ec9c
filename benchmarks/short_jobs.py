"""Short jobs in Shunter, HyperQueue and xargs, taking turns. docs/performance.md has the method."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import stopwatch
from benchmarks.figure import Figure
from benchmarks.stopwatch import Submit
from tests.support.service import Service
from tests.support.waiting import until

SLOTS, BURST, BURST_ROUNDS, LONE_ROUNDS, CHAIN = 8, 600, 3, 40, 100
SETTLE_S = 3
"""For what follows a burst, such as summaries, which would otherwise slow the next contender."""


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), f"--cpus={SLOTS}").migrated() as service,
        _hyperqueue(Path(folder)) as hyperqueue,
    ):
        contenders = {"Shunter": stopwatch.to_shunter(service), "HyperQueue": hyperqueue}
        times = _in_turns(contenders, stopwatch.lone_start, LONE_ROUNDS)
        yield from _figures("Submit to start", times, at_most=5)
        times = _in_turns(contenders | {"xargs": _xargs}, _burst, BURST_ROUNDS)
        yield from _figures(f"{BURST} short jobs on {SLOTS} slots", times, at_most=3)
        rate = CHAIN / stopwatch.until_all_have_run(partial(_chain, service), CHAIN)
        name = "A chain of dependent jobs"
        yield Figure(name, rate, "a second", at_least=25, higher_is_better=True)
        until(lambda: not service.get("jobs/?state=active")["count"], "the last jobs to end")
        succeeded = service.get("jobs/?state=succeeded")["count"]
        assert succeeded == service.get("jobs/")["count"]


def _in_turns(
    contenders: Mapping[str, Submit], timed: Callable[[Submit], float], rounds: int
) -> dict[str, float]:
    times = [{name: timed(submit) for name, submit in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in contenders}


def _figures(what: str, times: Mapping[str, float], *, at_most: float) -> Iterator[Figure]:
    for name, took_s in times.items():
        yield Figure(f"{what}: {name}", took_s)
    ratio = times["Shunter"] / times["HyperQueue"]
    yield Figure(f"{what}: against HyperQueue", ratio, "×", at_most=at_most)


def _burst(submit: Submit) -> float:
    took_s = stopwatch.until_all_have_run(submit, BURST)
    time.sleep(SETTLE_S)
    return took_s


def _chain(service: Service, commands: Sequence[str]) -> float:
    """Queue the chain behind a held job, and return the time of its release."""
    last = first = service.submit(commands[0], held=True)
    for command in commands[1:]:
        last = service.submit(command, after=[last])
    began = time.time()
    service.post(f"jobs/{first}/release/")
    return began


def _xargs(commands: Sequence[str]) -> float:
    began, xargs = time.time(), ["xargs", "-0", "-n1", f"-P{SLOTS}", "bash", "-c"]
    subprocess.run(xargs, input="\0".join(commands), text=True, check=True)
    return began


@contextmanager
def _hyperqueue(folder: Path) -> Iterator[Submit]:
    script = Path(__file__).with_name("hyperqueue_peer.py")
    command = [str(Path(sys.prefix, "peers/bin/python")), "-P", str(script), str(SLOTS)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder
    ) as peer:

        def submit(commands: Sequence[str]) -> float:
            assert peer.stdin and peer.stdout  # noqa: PT018
            print(json.dumps(commands), file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield submit
