"""Starts a step from inside a job: reaches its nodes, and tells each runner what to do."""

import os
import socket
import time
from collections.abc import Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from shunter.common import process_limits
from shunter.common.node_protocol import Allocation
from shunter.errors import ShunterError
from shunter.node import gate
from shunter.node.job_folder import JobFolder
from shunter.steps import variables
from shunter.steps.control import Remote
from shunter.steps.layout import Part, StepSize
from shunter.steps.wire import Order, TaskOrder, Wire

MAX_CALLS_AT_ONCE = 32
SAY_WAITING_AFTER_S = 10


@dataclass
class ThisJob:
    folder: JobFolder
    allocation: Allocation

    @classmethod
    def find(cls) -> Self | None:
        """Return the job that this process is in, if that can have steps on its nodes."""
        folder = JobFolder.of_this_job()
        return cls(folder, found) if folder and (found := folder.allocation()) else None

    @property
    def node(self) -> str:
        return self.allocation["nodes"][self.allocation["rank"]]

    def wait_for_peers(self, program: str) -> None:
        """Wait until each node has told the server where it takes steps. That happens once."""
        say_at = time.monotonic() + SAY_WAITING_AFTER_S
        while self._needs_peers and "peers" not in self.allocation:
            time.sleep(0.02)
            self.allocation = self.folder.allocation() or self.allocation
            if time.monotonic() > say_at:
                say_at = float("inf")
                os.write(2, f"{program}: Waiting for the job's other nodes to be ready\n".encode())

    def next_step_number(self) -> int:
        counter = self.allocation["nodes"][0] if self.allocation["runs_once"] else self.node
        with self._call(counter, gate.Request.NUMBER) as connection:
            if not (digits := connection.recv(32)):
                raise ShunterError(f"The job's supervisor on {counter} does not answer.")
        return int(digits)

    def reach(self, orders: Mapping[str, Order]) -> list[Remote]:
        """Get a runner on each node. Nothing has started if one cannot be reached."""
        if not self.allocation["runs_once"]:  # The script on each node starts its own part.
            orders = {node: order for node, order in orders.items() if node == self.node}

        def remote(node: str) -> Remote:
            return Remote(node, Wire(self._call(node, gate.Request.RUNNER)), orders[node])

        with ThreadPoolExecutor(MAX_CALLS_AT_ONCE) as pool:
            return list(pool.map(remote, orders))

    def orders(
        self,
        command: Sequence[str],
        size: StepSize,
        parts: Sequence[Part],
        number: int,
        environment: Mapping[str, str],
        *,
        input_to: Container[int],
        binds_gpus: bool = True,
    ) -> dict[str, Order]:
        """Return the order for each node. Tasks get this process's folder, umask and limits."""
        allocation = self.allocation

        def task(node: int, local: int) -> TaskOrder:
            part = parts[node]
            gpus = size.gpus_of(part, local) if binds_gpus else part.gpus
            own = variables.of_task(allocation, part, node, local)
            own |= variables.for_torchrun(allocation, parts, node, len(gpus))
            rank = part.ranks[local]
            order = TaskOrder(rank=rank, env=_as_text(own), takes_input=rank in input_to)
            if allocation["gpus"]:
                order["gpus"] = gpus
            return order

        shared = Order(
            tasks=[],
            command=list(command),
            step=number,
            env={**environment, **_as_text(variables.of_step(allocation, parts, number))},
            from_node=variables.from_node(allocation, environment),
            cwd=os.getcwd(),  # noqa: PTH109
            umask=process_limits.current_umask(),
            rlimits=process_limits.soft_limits(),
        )
        return {
            part.node: {**shared, "tasks": [task(node, local) for local in range(len(part.ranks))]}
            for node, part in enumerate(parts)
        }

    @property
    def _needs_peers(self) -> bool:
        return self.allocation["runs_once"] and len(self.allocation["nodes"]) > 1

    def _call(self, node: str, request: gate.Request) -> socket.socket:
        address: str | tuple[str, int] = str(self.folder.path / "gate")
        if node != self.node:
            host, port = self.allocation["peers"][self.allocation["nodes"].index(node)]
            address = host, port
        try:
            return gate.call(address, self.allocation["secret"], request)
        except OSError as error:
            where = "" if isinstance(address, str) else f" at {address[0]} port {address[1]}"
            raise ShunterError(f"Cannot reach {node}{where}: {error.strerror or error}.") from None


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}
