"""The faults that the crash drill injects, and their order."""

import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psutil

from drills import process_tree
from drills.deployments import HEARTBEAT_TIMEOUT_S, TIMEOUT_S, Deployment
from drills.partitions import Partitioner
from drills.workload import Workload
from shunter.common.roles import Role
from shunter.node.processes import descendants, signal_all
from tests.support.waiting import until

Fault = Callable[[], str]
"""Injects a fault, restarts what an operator would, and returns what it did."""

LONG_RUNS = {
    Role.BACKGROUND.value: ("dataset-checks/", "datasets_check"),
    Role.BENCHMARKS.value: ("dataset-benchmarks/", "datasets_benchmark"),
}


@dataclass
class FaultInjector:
    deployment: Deployment
    workload: Workload
    random: random.Random
    max_at_once: int
    max_outage_s: float

    def __post_init__(self) -> None:
        self.partitioner = Partitioner(self.deployment, self.workload, self.random)

    def one_round(self) -> list[Fault]:
        """List every kind of fault once, in a random order."""
        names = self.random.sample(self.deployment.components, len(self.deployment.components))
        broker, (short, long) = self.deployment.broker, self.partitioner.choose()
        faults: list[Fault] = [
            self.kill_helpers,
            partial(self.disturb_broker, "flushed the broker", broker.flush),
            partial(self.disturb_broker, "duplicated every message", broker.duplicate),
            partial(self.pause, self.random.choice(self.deployment.nodes)),
            partial(self.partitioner.short, short),
            partial(self.partitioner.long, long, self.max_outage_s / 4),
        ]
        while names:
            count = self.random.randint(-(-self.max_at_once // 2), self.max_at_once)
            outage_s = self.max_outage_s * self.random.random() ** 2
            faults.append(partial(self.kill, names[:count], outage_s))
            names = names[count:]
        return self.random.sample(faults, len(faults))

    def kill(self, names: list[str], outage_s: float) -> str:
        for name in sorted(LONG_RUNS.keys() & names):
            self._give_work_to(name)
        # `up` comes after its children.
        for name in sorted(names, key=self.deployment.components.index):
            self._process(name)
            self.deployment.kill(name)
        time.sleep(outage_s)
        for name in names:
            self.deployment.restart(name)
        return f"killed {', '.join(names)} for {outage_s:.1f} s"

    def kill_helpers(self) -> str:
        """Kill the processes that the service itself has to replace, or to clean up after."""
        web = self._process(Role.WEB)
        victims = [
            until(lambda: descendants(web.pid), "a web worker", TIMEOUT_S)[0],
            until(lambda: next(self._launchers(), None), "a launcher", TIMEOUT_S),
        ]
        signal_all(victims, signal.SIGKILL)
        self.workload.submit_extra("work 15", retries=1)
        until(self._kill_a_supervisor, "a job to run", TIMEOUT_S)
        return "killed a web worker, a launcher and a supervisor"

    def disturb_broker(self, description: str, disturb: Callable[[], None]) -> str:
        """Disturb the waiting messages. Workers are paused first, or none would be waiting."""
        workers = {Role.CYCLES.value, "cycles-2", Role.BACKGROUND.value}
        workers &= set(self.deployment.components)
        self.workload.start_run("route-checks/")
        with process_tree.paused(map(self._process, workers)):
            until(lambda: len(self.deployment.broker.waiting()) > 1, "messages", TIMEOUT_S)
            waiting = len(self.deployment.broker.waiting())
            disturb()
        return f"{description}, with {waiting} waiting"

    def pause(self, node: str) -> str:
        began = time.monotonic()
        with process_tree.paused([self._process(node)]):
            time.sleep(HEARTBEAT_TIMEOUT_S)
            nodes = self.deployment.database.nodes
            until(lambda: nodes()[node].state == "down", f"{node} to be down", TIMEOUT_S, 0.2)
            time.sleep(self.max_outage_s / 4)
        return f"paused {node} for {time.monotonic() - began:.1f} s, until it was down"

    def _process(self, name: str) -> psutil.Process:
        return until(lambda: self.deployment.process(name), name, TIMEOUT_S)

    def _give_work_to(self, worker: str) -> None:
        path, table = LONG_RUNS[worker]
        run = until(lambda: self.workload.start_run(path), "a run to be accepted", TIMEOUT_S, 0.2)
        begun = f"SELECT 1 FROM {table} WHERE state = 'running' OR (id = {run['id']} AND tries > 0)"
        until(
            lambda: self.deployment.database.select(begun),
            f"{worker} to take a run",
            TIMEOUT_S,
            0.1,
        )

    def _launchers(self) -> Iterator[psutil.Process]:
        for process in process_tree.children_with(os.getpid(), "shunter.node.launcher"):
            with suppress(ProcessLookupError):
                if os.getsid(process.pid) != process.pid:  # A supervisor leads a session.
                    yield process

    def _kill_a_supervisor(self) -> bool:
        for record in self.deployment.active_records():
            is_running = record.script() and not record.ending()
            if is_running and (supervisor := record.supervisor()) and supervisor.is_alive():
                supervisor.signal(signal.SIGKILL)
                return True
        return False
