"""Prepares the schema, an admin and a first node, for `up` and `setup`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import transaction

from core.errors import Conflict
from core.secrets import digest
from core.services import passwords, pulses, tokens
from datasets import demo as datasets_demo
from notifications import demo as notifications_demo
from profiling import demo as profiling_demo
from scheduler import demo, executors
from scheduler.models import Pool
from scheduler.services import membership, pools
from shunter.cli.node import host_name, node_folder
from shunter.cli.storage import locks, schema
from shunter.common import home
from shunter.errors import ShunterError
from shunter.node.hardware import Machine
from shunter.node.server import store_token, stored_token
from topology import demo as topology_demo

POOL = "default"


@dataclass(frozen=True)
class Installed:
    admin: str
    password: str | None
    """The admin's password, if it has just been generated."""
    node: str


def install(machine: Machine | None, *, with_demo: bool) -> Installed:
    try:
        with schema.database(), locks.migrating():
            return _install(machine, with_demo=with_demo)
    except (CommandError, Conflict) as error:
        raise ShunterError(" ".join(str(error).split())) from error


def _install(machine: Machine | None, *, with_demo: bool) -> Installed:
    schema.refuse_wrong_database()
    call_command("migrate", verbosity=0, skip_checks=False)
    if with_demo:
        demo.require_own_database()
    admin, password = _admin(new_password=with_demo)
    if with_demo and not demo.exists():
        demo.seed_leases(admin)
    if with_demo:
        topology_demo.seed(admin)
        with _without_logs():  # A month of made-up moves would bury the address and password.
            demo.seed_training(admin)
        for executor in executors.registered():
            executor.seed_demo(admin)
        profiling_demo.seed()
        datasets_demo.seed(admin)
        notifications_demo.seed(admin)
    pool = Pool.objects.filter(name=POOL).first() or pools.create(
        by=admin, name=POOL, description="This machine, and any that join it"
    )
    node = _join(pool, machine) if machine else ""
    if with_demo and machine:
        demo.seed_jobs(admin, pool, machine.cpus)
    if machine:
        pulses.forget(pulses.SCHEDULER)  # /healthz should wait for this run's scheduler.
    return Installed(admin.username, password, node)


@contextmanager
def _without_logs() -> Iterator[None]:
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def write_join_token(file: Path, admin: str) -> None:
    """Write a new join token, and revoke the file's old one, so that only one stays valid."""
    try:
        with schema.database(), locks.migrating(), transaction.atomic():
            pool, by = Pool.objects.get(name=POOL), User.objects.get(username=admin)
            old = file.read_text(errors="replace").strip() if file.exists() else ""
            if old and not old.startswith("shunter_join_"):
                raise ShunterError(f"{file} holds something other than a join token.")
            for token in pool.join_tokens.filter(digest=digest(old)):
                pools.revoke_join_token(token, by=by)
            home.write(file, pools.issue_join_token(pool, by=by)[1] + "\n")
    except Conflict as error:
        raise ShunterError(str(error)) from error
    except OSError as error:
        raise ShunterError(f"Cannot write {file}: {error.strerror}.") from error


def _admin(*, new_password: bool) -> tuple[User, str | None]:
    token_file = settings.SHUNTER_HOME / "token"
    password = None
    if (admin := passwords.first_admin()) is None:
        admin, password = passwords.create_admin()
        token_file.unlink(missing_ok=True)
    elif new_password:
        password = passwords.reset_password(admin)
    if not token_file.exists():
        home.write(token_file, tokens.issue(user=admin, name="shunter up"))
    return admin, password


def _join(pool: Pool, machine: Machine) -> str:
    # The name is kept, or a change of host name would leave running jobs on a node that is gone.
    name_file = settings.SHUNTER_HOME / "node-name"
    home.write_once(name_file, host_name())
    name = name_file.read_text().strip()
    folder = node_folder(POOL, name)
    if membership.node_with(stored_token(folder)) is None:
        token = membership.join(pool=pool, name=name, hardware=machine.hardware(), replace=True)
        store_token(folder, token)
    return name
