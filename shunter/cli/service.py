"""`shunter up`, the whole service under one process; and `setup` and `serve`, its parts."""

import ipaddress
import os
import shlex
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import django
import httpx
from django.conf import settings

from shunter import apps, home
from shunter.cli import children
from shunter.cli.children import Child
from shunter.errors import ShunterError
from shunter.node.hardware import Machine
from shunter.roles import Role

SERVER_ONLY = (
    *("DATABASE_URL", "INFLUXDB_URL", "INFLUXDB_TOKEN"),
    *("SHUNTER_SECRET_KEY", "SHUNTER_TOKEN", "SHUNTER_JOIN_TOKEN"),
)


def run(*, host: str, port: int, demo: bool, machine: Machine) -> None:
    folder = home.private_folder(home.location("shunter-demo" if demo else "shunter"))
    with home.locked(folder, "`shunter up`"), _listen(host, port) as listener:
        url = _local_url(listener)
        _set_up_django(folder, listener)
        from shunter.cli.install import POOL, install

        installed = install(machine, with_demo=demo)
        home.write(folder / "url", url)
        # Printed now, since a password that is lost to a later failure is not shown again.
        _print_sign_in(folder, installed.admin, installed.password)
        node = _node(url, POOL, installed.node, machine)
        _supervise([*_parts(Role, listener), node], url)
        print("Shunter has stopped. Running jobs go on, and report when it is back.", flush=True)


def set_up() -> None:
    apps.activate()
    django.setup()
    from shunter.cli.install import install

    installed = install(None, with_demo=False)
    _print_sign_in(settings.SHUNTER_HOME, installed.admin, installed.password)


def serve(wanted: Sequence[Role], *, host: str, port: int, listener: int | None) -> None:
    """`listener` is the descriptor of a socket that the parent has opened."""
    must_listen = Role.WEB in wanted and listener is None
    with _listen(host, port) if must_listen else nullcontext() as opened:
        if len(wanted) > 1:
            _supervise(list(_parts(wanted, opened)))
        else:
            from shunter.cli import roles

            roles.run(wanted[0], opened.detach() if opened else listener)


def _parts(wanted: Iterable[Role], listener: socket.socket | None) -> Iterator[Child]:
    for role in wanted:
        shared = [listener.fileno()] if listener and role is Role.WEB else []
        yield Child(["serve", role, *(f"--listener={each}" for each in shared)], None, shared)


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


def _set_up_django(folder: Path, listener: socket.socket) -> None:
    os.environ["SHUNTER_HOME"] = str(folder)
    address = listener.getsockname()[0]
    # Whoever opens the port to the network cannot be expected to list each name for it.
    usual = "" if ipaddress.ip_address(address).is_loopback else "*"
    ours = httpx.URL(_local_url(listener)).netloc.decode().rpartition(":")[0]
    os.environ["SHUNTER_ALLOWED_HOSTS"] = (
        f"{os.environ.get('SHUNTER_ALLOWED_HOSTS') or usual} {ours}"
    )
    apps.activate()
    django.setup()


def _node(url: str, pool: str, name: str, machine: Machine) -> Child:
    environment = {key: value for key, value in os.environ.items() if key not in SERVER_ONLY}
    environment |= {"SHUNTER_URL": url, "no_proxy": "*", "NO_PROXY": "*"}
    size = [f"--cpus={machine.cpus}", f"--memory-mb={machine.memory_mb}"]
    arguments = ["worker", f"--pool={pool}", f"--node={name}", *size, f"--gpus={len(machine.gpus)}"]
    # A Redis URL stays in the environment: any account can read a process's arguments.
    if isinstance(settings.SHUNTER_BROKER, Path):
        arguments.append(f"--broker={settings.SHUNTER_BROKER}")
    return Child(arguments, environment)


def _print_sign_in(folder: Path, admin: str, password: str | None) -> None:
    how = f"with the password {password}"
    if password is None:
        program = sys.argv[0] if sys.argv[0].endswith("shunter") else f"{sys.executable} -m shunter"
        command = f"SHUNTER_HOME={shlex.quote(str(folder))} {program} manage changepassword {admin}"
        how = f"(for a new password: {command})"
    print(f"Data folder: {folder}\nAPI token:   in the file `token` there", flush=True)
    print(f"Sign in as {admin} {how}", flush=True)


def _supervise(processes: list[Child], url: str = "") -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    ready = not url
    try:
        with httpx.Client(timeout=1, trust_env=False) as http:
            while not stopping.is_set():
                for child in processes:
                    child.keep_running()
                if not ready and (ready := _is_healthy(http, url)):
                    print(f"Shunter is ready at {url}", flush=True)
                stopping.wait(0.5 if ready else 0.1)
    finally:
        # The node first, while there is still a server to take its leave of.
        children.stop(processes[-1:])
        children.stop(processes[:-1])


def _is_healthy(http: httpx.Client, url: str) -> bool:
    try:
        return http.get(f"{url}/healthz").is_success
    except httpx.TransportError:
        return False
