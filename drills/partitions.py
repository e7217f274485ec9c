"""Network partitions between nodes and the server."""

import random
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from drills.deployments import HEARTBEAT_TIMEOUT_S, TIMEOUT_S, Deployment
from drills.proxy import Mode
from drills.workload import Workload
from tests.support.waiting import until

FAULTY_MODES = [mode for mode in Mode if mode is not Mode.OPEN]
SHORT_S = HEARTBEAT_TIMEOUT_S / 4
TRIES = 3

Partition = Mapping[str, Mode]
"""The mode of each affected node's proxy."""


class Partitioner:
    def __init__(self, deployment: Deployment, workload: Workload, rng: random.Random) -> None:
        self.deployment, self.workload, self.rng = deployment, workload, rng
        self.database = deployment.database
        self.modes = rng.sample(FAULTY_MODES, len(FAULTY_MODES))

    def choose(self) -> tuple[Partition, Partition]:
        """Choose a round's short and long partition. Two rounds have each mode at each length."""
        self.modes.reverse()
        nodes = list(self.deployment.proxies)
        short = dict(zip(self.rng.sample(nodes, 2), self.modes[:2], strict=True))
        long = dict(zip(self.rng.sample(nodes, 2), self.modes[2:], strict=True))
        return short, long

    def short(self, partition: Partition) -> str:
        """Cut nodes off for less than the heartbeat timeout, which must take none of them down.

        A starved machine can silence a node too, so only one that goes down on every try counts.
        """
        suspects = set(partition)
        for _ in range(TRIES):
            before = self.database.times_down()
            with self._cut(partition):
                time.sleep(SHORT_S)
            self._await_reports(partition, since=time.time())
            if not (suspects := suspects & set(self.database.times_down() - before)):
                return f"cut off {_describe(partition)}, for {SHORT_S:.1f} s"
        raise AssertionError(f"{sorted(suspects)} went down in a short cut: {_describe(partition)}")

    def long(self, partition: Partition, extra_s: float) -> str:
        """Cut nodes off for more than the heartbeat timeout, and give their jobs dependants."""
        began = time.monotonic()
        with self._cut(partition):
            for attempt in self.database.attempts():
                if attempt.attempt_id.node in partition and attempt.is_open:
                    after = [attempt.attempt_id.job]
                    for outcome in ("failure", "any"):
                        self.workload.submit_extra("work 1", after=after, after_outcome=outcome)
            time.sleep(HEARTBEAT_TIMEOUT_S)
            # The server still hears the nodes that lose only its replies.
            silent = [node for node, mode in partition.items() if mode in (Mode.REFUSE, Mode.HANG)]
            until(
                lambda: all(self.database.nodes()[node].state == "down" for node in silent),
                f"{silent} to be down",
                TIMEOUT_S,
                0.2,
            )
            time.sleep(extra_s)
        return f"cut off {_describe(partition)}, for {time.monotonic() - began:.1f} s"

    @contextmanager
    def _cut(self, partition: Partition) -> Iterator[None]:
        proxies = self.deployment.proxies
        try:
            # A delay goes first: the job that it waits for needs every node to be up.
            for node in sorted(partition, key=lambda n: partition[n] is not Mode.DELAY_LAUNCHES):
                proxies[node].switch_to(partition[node])
                if partition[node] is Mode.DELAY_LAUNCHES:
                    self._cancel_a_delayed_launch(node)
            yield
        finally:
            for node in partition:
                proxies[node].switch_to(Mode.OPEN)

    def _cancel_a_delayed_launch(self, node: str) -> None:
        proxy = self.deployment.proxies[node]
        self.workload.submit_extra("work 1", priority=1, nodes=len(self.deployment.nodes))
        job_ids = until(
            lambda: re.findall(rb'"job": ?(\d+)', b"".join(proxy.delayed)),
            f"a job to be sent to {node}",
            TIMEOUT_S,
        )
        until(lambda: self.workload.cancel(int(job_ids[0])), "a cancel", TIMEOUT_S, 0.2)

    def _await_reports(self, partition: Partition, since: float) -> None:
        until(
            lambda: all(self.database.nodes()[node].last_seen_at > since for node in partition),
            f"{_describe(partition)} to report",
            TIMEOUT_S,
            0.2,
        )


def _describe(partition: Partition) -> str:
    return " and ".join(f"{node} (its proxy {mode.value})" for node, mode in partition.items())
