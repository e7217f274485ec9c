"""`shunter up`, which runs the whole service, and `setup` and `serve`, which run its parts."""

import gc
import ipaddress
import os
import shlex
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import httpx
from django.conf import settings

from shunter.cli import children, roles
from shunter.cli.children import Child
from shunter.cli.storage import locks, schema
from shunter.common import broker, home
from shunter.common.roles import Role
from shunter.errors import ShunterError
from shunter.node.hardware import Machine
from shunter.node.retention import Retention
from shunter.node.settings import NodeSettings

SERVER_ONLY = (
    *("DATABASE_URL", "PGPASSWORD", "INFLUXDB_URL", "INFLUXDB_TOKEN"),
    *("SHUNTER_SECRET_KEY", "SHUNTER_TOKEN", "SHUNTER_JOIN_TOKEN"),
    *("EMAIL_URL", "SHUNTER_OIDC_CLIENT_SECRET"),
)


def run(*, host: str, port: int, demo: bool, machine: Machine) -> None:
    for of_the_node in (Retention, NodeSettings):  # A malformed variable should stop this too.
        of_the_node.from_environment()
    folder = home.private_folder(home.location("shunter-demo" if demo else "shunter"))
    os.environ["SHUNTER_HOME"] = str(folder)
    with home.locked(folder, "`shunter up`"), _listen(host, port) as listener:
        url = _local_url(listener)
        _allow_hosts(listener)
        with _django():
            from shunter.cli.install import POOL, install

            _check_plugins()
            _check_broker()
            installed = install(machine, with_demo=demo)
            home.write(folder / "url", url)
            # Printed now, since a password that is lost to a later failure is not shown again.
            _print_sign_in(folder, installed.admin, installed.password)
            _supervise(
                list(_role_processes(Role, listener)),
                _node(url, POOL, installed.node, machine),
                url,
            )
        print("Shunter has stopped. Running jobs go on, and report when it is back.", flush=True)


def set_up(join_token_file: Path | None) -> None:
    with _django():
        from shunter.cli.install import install, write_join_token

        _check_plugins()
        installed = install(None, with_demo=False)
        _print_sign_in(settings.SHUNTER_HOME, installed.admin, installed.password)
        if join_token_file:
            write_join_token(join_token_file, installed.admin)


def serve(wanted: Sequence[Role], *, host: str, port: int) -> None:
    with _listen(host, port) if Role.WEB in wanted else nullcontext() as listener:
        if listener:
            _allow_hosts(listener)
        with _django():
            _check_plugins()
            _check_broker()
            with schema.database():
                schema.require_current()
            where = f" at {_local_url(listener)}" if listener else ""
            print(f"Serving {', '.join(wanted)}{where}", flush=True)
            if len(wanted) > 1:
                _supervise(list(_role_processes(wanted, listener)))
            else:
                roles.run(wanted[0], listener.detach() if listener else None)


@contextmanager
def _django() -> Iterator[None]:
    roles.load(views=False)
    with locks.serving():
        yield


def _check_plugins() -> None:
    from scheduler.services import site_plugins

    try:
        site_plugins.site_plugins()
    except site_plugins.BadPlugin as error:
        raise ShunterError(str(error)) from error


def _check_broker() -> None:
    if fault := broker.certificate_fault(settings.SHUNTER_BROKER):
        raise ShunterError(fault)


def _role_processes(wanted: Iterable[Role], listener: socket.socket | None) -> Iterator[Child]:
    for role in wanted:
        descriptor = listener.fileno() if listener and role is Role.WEB else None
        yield Child(role, partial(roles.run, role, descriptor))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ShunterError(f"Cannot listen on {host}, port {port}: {cause}.") from error
    # gunicorn sets this too late for the node's connection, each of whose calls would lose 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_hosts(listener: socket.socket) -> None:
    address = listener.getsockname()[0]
    # Whoever opens the port to the network cannot be expected to list each name for it.
    default_hosts = "" if ipaddress.ip_address(address).is_loopback else "*"
    ours = httpx.URL(_local_url(listener)).netloc.decode().rpartition(":")[0]
    os.environ["SHUNTER_ALLOWED_HOSTS"] = (
        f"{os.environ.get('SHUNTER_ALLOWED_HOSTS') or default_hosts} {ours}"
    )


def _node(url: str, pool: str, name: str, machine: Machine) -> Child:
    environment = {key: value for key, value in os.environ.items() if key not in SERVER_ONLY}
    environment |= {"SHUNTER_URL": url, "no_proxy": "*", "NO_PROXY": "*"}
    size = [f"--cpus={machine.cpus}", f"--memory-mb={machine.memory_mb}"]
    arguments = ["worker", f"--pool={pool}", f"--node={name}", *size, f"--gpus={len(machine.gpus)}"]
    # A Redis URL stays in the environment: any account can read a process's arguments.
    if isinstance(settings.SHUNTER_BROKER, Path):
        arguments.append(f"--broker={settings.SHUNTER_BROKER}")
    # A program of its own, so that it holds none of the server's secrets.
    command = [sys.executable, "-P", "-m", "shunter", *arguments]
    return Child("node", partial(os.execve, sys.executable, command, environment))


def _print_sign_in(folder: Path, admin: str, password: str | None) -> None:
    how = f"with the password {password}"
    if password is None:
        program = sys.argv[0] if sys.argv[0].endswith("shunter") else f"{sys.executable} -m shunter"
        command = f"SHUNTER_HOME={shlex.quote(str(folder))} {program} manage changepassword {admin}"
        how = f"(for a new password: {command})"
    print(f"Data folder: {folder}\nAPI token:   in the file `token` there", flush=True)
    print(f"Sign in as {admin} {how}", flush=True)


def _supervise(servers: list[Child], node: Child | None = None, url: str = "") -> None:
    from profiling import stores

    # SQLite's connections must not cross a fork, and only a collection closes a dropped one.
    stores.current.cache_clear()
    gc.collect()
    roles.preload()
    nodes = [node] if node else []
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    ready = not url
    try:
        with httpx.Client(timeout=1, trust_env=False) as http:
            while not stopping.is_set():
                for child in (*servers, *nodes):
                    child.keep_running()
                if not ready and (ready := _is_healthy(http, url)):
                    print(f"Shunter is ready at {url}", flush=True)
                stopping.wait(0.5 if ready else 0.1)
    finally:
        # The node first, while there is still a server to tell that it is stopping.
        children.stop(nodes)
        children.stop(servers)


def _is_healthy(http: httpx.Client, url: str) -> bool:
    try:
        return http.get(f"{url}/healthz").is_success
    except httpx.TransportError:
        return False
