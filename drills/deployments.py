"""The two deployments, as processes that can be found, killed and started again by name."""

import os
import signal
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

import httpx
import psutil

from drills import process_tree
from drills.brokers import FolderBroker, RedisBroker
from drills.proxy import Proxy
from drills.rows import Database
from shunter.common import home, linux
from shunter.common.roles import Role
from shunter.node import job_folder
from shunter.node.processes import signal_all
from shunter.node.record import Record
from tests.support import servers
from tests.support.servers import Daemon
from tests.support.service import SHUNTER, clean_environment, free_port
from tests.support.waiting import until

HEARTBEAT_TIMEOUT_S = 4
NODES = ("n1", "n2", "n3")
CPUS, MEMORY_MB, GPUS = 4, 1024, 2
SIZE = (f"--cpus={CPUS}", f"--memory-mb={MEMORY_MB}", f"--gpus={GPUS}")
START_TIMEOUT_S = 180
TIMEOUT_S = 120
"""How long a drill waits for anything else."""


class Deployment:
    database: Database
    broker: RedisBroker | FolderBroker
    components: list[str]
    """The names of the processes that can be killed."""

    def __init__(self, folder: Path, *, data: Path | None = None, nodes: int = len(NODES)) -> None:
        self.folder, self.home, self.nodes = folder, data or folder / "home", NODES[:nodes]
        self.corpora = home.private_folder(folder / "corpora")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = httpx.Client(base_url=f"{self.url}/api/v1/", timeout=60, trust_env=False)
        self.environment = clean_environment() | {
            "SHUNTER_HOME": str(self.home),
            "SHUNTER_HEARTBEAT_TIMEOUT_S": str(HEARTBEAT_TIMEOUT_S),
            "SHUNTER_TICK_S": "1",
            "SHUNTER_KILL_GRACE_S": "1",
            "SHUNTER_DATASET_ROOTS": str(self.corpora),
            "no_proxy": "*",
        }
        self.daemons: dict[str, Daemon] = {}
        self.proxies: dict[str, Proxy] = {}
        """The proxy through which each joined node reaches the server."""
        self.stack = ExitStack()
        self._exits: list[str] = []

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.stack.enter_context(self.api)
            self._build()
            until(self._is_ready, "the service to start", START_TIMEOUT_S, 0.2)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()
        for record in self.active_records():
            job_folder.remove_leftovers(record.id)

    @property
    def node_folders(self) -> list[Path]:
        return [self.home / "nodes" / "default" / name for name in self.nodes]

    def active_records(self) -> list[Record]:
        return [record for folder in self.node_folders for record in Record.active(folder)]

    def process(self, name: str) -> psutil.Process | None:
        process = self.daemons[name].process
        return psutil.Process(process.pid) if process.poll() is None else None

    def kill(self, name: str) -> None:
        self._exits += self._exit_of(name)
        self.daemons[name].kill()

    def restart(self, name: str) -> None:
        self.daemons[name].start()

    def unexpected_exits(self) -> list[str]:
        return self._exits + [text for name in self.daemons for text in self._exit_of(name)]

    def _exit_of(self, name: str) -> list[str]:
        status = self.daemons[name].process.poll()
        return [] if status is None else [f"{name} exited by itself, with {status}"]

    def _build(self) -> None:
        raise NotImplementedError

    def _is_ready(self) -> bool:
        assert not (exits := self.unexpected_exits()), exits
        return self.is_healthy() and len(self.database.nodes()) == len(self.nodes)

    def is_healthy(self) -> bool:
        try:
            return self.api.get(f"{self.url}/healthz").is_success
        except httpx.TransportError:
            return False

    def _add_daemon(self, name: str, daemon: Daemon) -> None:
        self.daemons[name] = self.stack.enter_context(daemon)

    def _run(self, name: str, *arguments: str, **variables: str) -> None:
        log = self.stack.enter_context((self.folder / f"{name}.log").open("a"))
        daemon = Daemon(
            [*SHUNTER, *arguments],
            env=self.environment | variables,
            stop_with=signal.SIGKILL,
            cwd=self.folder,
            stdout=log,
            stderr=log,
            preexec_fn=partial(linux.die_with, os.getpid()),
        )
        self._add_daemon(name, daemon)

    def _join(self, names: tuple[str, ...], **variables: str) -> None:
        token = (self.home / "token").read_text()
        self.api.headers["Authorization"] = f"Bearer {token}"
        for name in names:
            proxy = self.proxies[name] = self.stack.enter_context(Proxy(self.port))
            variables |= {"SHUNTER_URL": proxy.url, "SHUNTER_JOIN_TOKEN": token}
            self._run(name, "worker", "--pool=default", f"--node={name}", *SIZE, **variables)


class ClusterDeployment(Deployment):
    """PostgreSQL, Redis and InfluxDB, each role as a process, and a second worker for cycles."""

    broker: RedisBroker

    def _build(self) -> None:
        self._add_daemon("postgresql", postgres := servers.PostgreSQL())
        self._add_daemon("redis", redis := servers.Redis())
        self._add_daemon("influxdb", influx := servers.InfluxDB(self.folder / "influxdb"))
        self.database, self.broker = Database(postgres.url), RedisBroker(redis.url)
        broker = {"REDIS_URL": f"{redis.url}?visibility_timeout=5"}
        urls = broker | {"DATABASE_URL": postgres.url, "INFLUXDB_URL": influx.url}
        set_up = [*SHUNTER, "setup"]
        subprocess.run(set_up, env=self.environment | urls, stdout=subprocess.DEVNULL, check=True)
        for role in Role:
            self._run(role.value, "serve", role, f"--port={self.port}", **urls)
        self._run("cycles-2", "serve", Role.CYCLES, **urls)
        self._join(self.nodes, **broker)
        self.components = list(self.daemons)

    def is_healthy(self) -> bool:
        """Also count the broker's listeners, since other workers would hide a missing one."""
        workers = [*set(Role) - {Role.WEB, Role.BEAT}, "cycles-2", *self.nodes]
        return super().is_healthy() and self.broker.listeners() >= len(workers)


class EmbeddedDeployment(Deployment):
    """`shunter up`, whose machine is the first node. The others join it, and have no broker."""

    def _build(self) -> None:
        self.database = Database(self.home / "shunter.sqlite3")
        self.broker = FolderBroker(self.home / "broker")
        home.write(home.private_folder(self.home) / "node-name", self.nodes[0])
        self._run("up", "up", f"--port={self.port}", *SIZE)
        until(self.is_healthy, "`shunter up`", START_TIMEOUT_S, 0.2)
        self._join(self.nodes[1:])
        self.components = [*(role.value for role in Role), self.nodes[0], *self.daemons]

    def process(self, name: str) -> psutil.Process | None:
        if name in self.daemons:
            return super().process(name)
        argument = f"--node={name}" if name in self.nodes else name
        return next(
            iter(process_tree.children_with(self.daemons["up"].process.pid, argument)), None
        )

    def kill(self, name: str) -> None:
        if name in self.daemons:
            super().kill(name)
        elif process := self.process(name):
            signal_all([process], signal.SIGKILL)

    def restart(self, name: str) -> None:
        if name in self.daemons:  # `up` restarts its own children.
            super().restart(name)

    def unexpected_exits(self) -> list[str]:
        lines = (self.folder / "up.log").read_text(errors="replace").splitlines()
        logged = [line for line in lines if "` exited with " in line and "with -9;" not in line]
        return super().unexpected_exits() + logged


DEPLOYMENTS: dict[str, type[Deployment]] = {
    "cluster": ClusterDeployment,
    "embedded": EmbeddedDeployment,
}
