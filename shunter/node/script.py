"""Starting a job's script: as whom, where, and with what environment."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from shunter.common.node_protocol import Spec
from shunter.common.unix_accounts import SYSTEM_PATH, identity, own_account
from shunter.node import steps

ATTEMPT_VARIABLE = "SHUNTER_ATTEMPT"
SCRIPTS = Path("/tmp")  # Not TMPDIR, which may be closed to the job's account.


class CannotStart(Exception):
    pass


class Script(NamedTuple):
    pid: int
    output: int
    """The pipe from which to read what it prints."""
    started_at: float
    """When it started, by the monotonic clock."""
    uid: int
    steps: socket.socket
    """The socket to which `shunter step` connects."""


def inherited_environment() -> dict[str, str]:
    """Select the few of the worker's variables that a job may see. None is a secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "LANG", "TZ") or name.startswith("LC_")
    }


@contextmanager
def started(attempt_id: str, spec: Spec) -> Iterator[Script]:
    """Start the script in a session of its own. The caller reaps it."""
    if refusal := spec.get("refusal"):
        raise CannotStart(refusal)
    account = _account_for(spec)
    switches_account = account.pw_uid != os.geteuid()
    # The data folder is closed to other accounts, so the script cannot be stored there.
    with (
        tempfile.TemporaryDirectory(
            dir=SCRIPTS, prefix=f"shunter-{attempt_id}-", ignore_cleanup_errors=True
        ) as folder,
        steps.new_socket() as listener,
    ):
        file, address = Path(folder, "script"), Path(folder, "steps")
        listener.bind(str(address))
        address.chmod(0o600)
        listener.listen(steps.MAX_CONNECTIONS)
        file.touch(mode=0o700)
        file.write_text(spec["script"], encoding="utf-8")
        commands = _install_shunter_command(Path(folder, "bin"))
        # A pipe, because `echo > /dev/stderr` would truncate a file.
        output, output_end = os.pipe()
        if switches_account:
            for handed_over in (file, address, output_end):
                os.chown(handed_over, account.pw_uid, account.pw_gid)
            file.parent.chmod(0o711)

        workdir = spec["workdir"] or (account.pw_dir if Path(account.pw_dir).is_dir() else "/tmp")
        command = [*_interpreter(spec["script"]), str(file)]
        environment = _environment(account, switches_account) | spec["env"]
        environment["PATH"] += f":{commands}"
        environment |= {ATTEMPT_VARIABLE: attempt_id, steps.SOCKET_VARIABLE: str(address)}
        started_at = time.monotonic()
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdout=output_end,
                stderr=output_end,
                start_new_session=True,
                **_switch_to(account, workdir) if switches_account else {"cwd": workdir},
            )
        except subprocess.SubprocessError:
            raise CannotStart(f"{workdir} is missing, or closed to {account.pw_name}") from None
        except OSError as error:
            doing = "enter the working folder" if error.filename == workdir else "run"
            raise CannotStart(
                f"cannot {doing} {error.filename or command[0]}: {error.strerror}"
            ) from None
        os.close(output_end)
        yield Script(process.pid, output, started_at, account.pw_uid, listener)


def remove_leftovers(attempt_id: str) -> None:
    for folder in SCRIPTS.glob(f"shunter-{attempt_id}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def _account_for(spec: Spec) -> pwd.struct_passwd:
    if os.geteuid() == 0 and spec["account"]:
        try:
            account = pwd.getpwnam(spec["account"])
        except KeyError:
            raise CannotStart(f"this node has no Unix account {spec['account']!r}") from None
        if account.pw_uid == 0:
            raise CannotStart(f"the Unix account {account.pw_name!r} is root")
        return account
    if not spec["may_use_own_account"]:
        raise CannotStart("it may not run as the worker's own account")
    return own_account()


@cache
def _switch_to(account: pwd.struct_passwd, workdir: str) -> dict[str, Any]:
    return {
        "user": account.pw_uid,
        "group": account.pw_gid,
        "extra_groups": os.getgrouplist(account.pw_name, account.pw_gid),
        # Not `cwd`, which Popen would enter while it is still root.
        "preexec_fn": partial(os.chdir, workdir),
    }


def _environment(account: pwd.struct_passwd, switches_account: bool) -> dict[str, str]:
    environment = inherited_environment()
    if switches_account or "PATH" not in environment:
        environment["PATH"] = SYSTEM_PATH
    return environment | identity(account)


def _install_shunter_command(folder: Path) -> Path:
    """Make a folder for the job's PATH with `shunter` in it, and none of the worker's Python."""
    folder.mkdir()
    folder.chmod(0o755)
    command, installed = folder / "shunter", Path(sys.executable).with_name("shunter")
    if os.statvfs(folder).f_flag & os.ST_NOEXEC and installed.exists():
        command.symlink_to(installed)
    else:  # -E, since the job's PYTHONHOME and PYTHONPATH are meant for its own Python.
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -EPm shunter "$@"\n')
        command.chmod(0o755)
    return folder


def _interpreter(script: str) -> list[str]:
    # Reading the shebang here lets scripts run where the temporary folder is noexec.
    first_line = script.lstrip().partition("\n")[0]
    shebang = first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []
    return shebang or [bash()]


@cache
def bash() -> str:
    return shutil.which("bash", path=SYSTEM_PATH) or shutil.which("bash") or "bash"
