"""Starting a job's script, and its other processes: as whom, where, and with what environment."""

import os
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from shunter.common import file_patterns, process_limits
from shunter.common.node_protocol import Spec
from shunter.common.slurm_commands import SLURM_COMMANDS
from shunter.common.unix_accounts import SYSTEM_PATH, bash, identity
from shunter.node import commands, job_folder, steps, unpacking, uploads
from shunter.node.accounts import Account, CannotStart
from shunter.node.confinement import JobConfinement
from shunter.node.job_folder import JobFolder
from shunter.node.streams import Streams
from shunter.node.time_limit import DEADLINE_FILE_VARIABLE, DEADLINE_VARIABLE, TimeLimit

ATTEMPT_VARIABLE = "SHUNTER_ATTEMPT"
LOGIN_SHELL = re.compile(r"\S*\b(ba|da|k|z)?sh (-[a-z]*l[a-z]*|--login)")
# For a script that sets PATH anew, as /etc/profile does. It is in the form of `export -f`.
FIND_OUR_COMMANDS = {
    "BASH_FUNC_command_not_found_handle%%": """() {
    local ours="${SHUNTER_STEP_SOCKET%/*}/bin"
    if [ -x "$ours/$1" ]; then PATH="$ours:$PATH" exec "$@"; fi
    echo "$0: line $BASH_LINENO: $1: command not found" >&2; return 127\n}"""
}

UPLOAD_HINT = ". If the nodes do not share that folder, submit with --upload"


def inherited_environment() -> dict[str, str]:
    """Select the few of the worker's variables that a job may see. None is a secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "LANG", "TZ") or name.startswith("LC_")
    }


class Script:
    """A job's part on this node. Where the node is only held for the job, it has no process."""

    def __init__(
        self,
        attempt_id: str,
        spec: Spec,
        account: Account,
        folder: JobFolder,
        confinement: JobConfinement,
    ) -> None:
        self.spec, self.account, self.folder, self.confinement = spec, account, folder, confinement
        home = account.entry.pw_dir
        self.workdir = spec["workdir"] or (home if Path(home).is_dir() else "/tmp")
        if "upload" in spec:
            self.workdir = str(unpacking.path_for(spec["upload"], account))
        self.environment = self._environment() | {ATTEMPT_VARIABLE: attempt_id}
        self.streams = Streams(account)
        self.steps = folder.listen("steps", steps.new_socket(), account)
        self.pid: int | None = None
        self.started_at = time.monotonic()

    @property
    def has_slurms_commands(self) -> bool:
        return "allocation" in self.spec and bool(self.spec["allocation"]["token"])

    def start(self) -> None:
        """Start the clock and any script, in a session of its own. The caller reaps it."""
        if self.spec.get("only_holds"):
            self._start_clock()
            return
        file = self.folder.write("script", self.spec["script"], self.account, 0o700)
        command = self._command(file)
        if upload := self.spec.get("private_upload"):
            path = uploads.readable_path(upload, self.account, self.folder)
            self.environment["SHUNTER_DATASET"] = path
        if files := self.spec.get("files"):
            with process_limits.umask(self.spec.get("umask")):
                values = file_patterns.of_variables(self.environment)
                self.streams.open_files(files, self.workdir, values)
        # Popen's own `cwd` is entered while it is still root, but is several times faster.
        is_plain = self.account.is_own and "rlimits" not in self.spec
        self._start_clock()
        try:
            self.pid = self.spawn(
                command,
                stdin=self.streams.stdin,
                stdout=self.streams.stdout,
                stderr=self.streams.stderr,
                **{"cwd": self.workdir} if is_plain else {"preexec_fn": self._enter},
            )
        except subprocess.SubprocessError:
            name = self.account.entry.pw_name
            problem = f"the working folder {self.workdir} is missing, or closed to {name}"
            raise CannotStart(problem + UPLOAD_HINT) from None
        except OSError as error:
            if error.filename == self.workdir:
                problem = f"cannot enter the working folder {self.workdir}: {error.strerror}"
                raise CannotStart(problem + UPLOAD_HINT) from None
            problem = f"cannot run {error.filename or command[0]}: {error.strerror}"
            raise CannotStart(problem) from None

    def spawn(self, command: Sequence[str], **options: Any) -> int:
        """Start a process as the job, and return its PID."""
        usual = {"env": self.environment, "umask": self.spec.get("umask", -1)}
        if self.confinement.cgroup:
            # Popen would switch accounts first, and the job's may not enter the cgroup.
            options["preexec_fn"] = partial(self._enter_cgroup, options.get("preexec_fn"))
        else:
            options |= self.account.popen_options()
        with self.confinement.pinning_children():
            return spawn(command, **usual | options)

    def spawn_helper(self, module: str, connection: socket.socket) -> int:
        """Start one of Shunter's own programs as the job, with a socket for its standard input."""
        pipe, environment = self.streams.pipe_end, self.environment | {"PWD": self.workdir}
        command = commands.python(module)
        return self.spawn(command, env=environment, stdin=connection, stdout=pipe, stderr=pipe)

    def change_time_limit(self, limit_s: int | None) -> None:
        self.time_limit.change(limit_s)
        self._share_deadline()

    def _start_clock(self) -> None:
        self.time_limit = TimeLimit(self.spec)
        self.started_at = self.time_limit.started_at
        self._share_deadline()

    def _share_deadline(self) -> None:
        """Put the deadline in its file, and in the environment of processes yet to start."""
        self.environment.pop(DEADLINE_VARIABLE, None)  # It may be that of the submitting job.
        if deadline := self.time_limit.deadline():
            self.environment[DEADLINE_VARIABLE] = str(deadline)
        file = self.folder.write("deadline", f"{deadline}\n" if deadline else "", self.account)
        self.environment[DEADLINE_FILE_VARIABLE] = str(file)

    def _enter_cgroup(self, then: Callable[[], None] | None) -> None:
        """Run in a new child. One that cannot enter is still pinned, and has its memory polled."""
        assert self.confinement.cgroup
        try:
            self.confinement.cgroup.add_this_process()
        except OSError as error:
            os.write(2, f"shunter: warning: cannot enter its cgroup: {error.strerror}\n".encode())
        self.account.switch()
        if then:
            then()

    def _enter(self) -> None:
        os.chdir(self.workdir)
        process_limits.apply(self.spec.get("rlimits", {}))

    def _environment(self) -> dict[str, str]:
        found, entry = inherited_environment(), self.account.entry
        if not self.account.is_own or "PATH" not in found:
            found["PATH"] = SYSTEM_PATH
        found |= identity(entry) | self.confinement.default_variables | self.spec["env"]
        found[steps.SOCKET_VARIABLE] = str(self.folder.path / "steps")
        if not self.has_slurms_commands:
            return found | {"PATH": f"{found['PATH']}:{self.folder.bin}"}
        defaults = {"SLURM_SUBMIT_DIR": self.workdir, "SLURM_SUBMIT_HOST": socket.gethostname()}
        return {
            **defaults,
            **FIND_OUR_COMMANDS,
            **found,
            "PATH": f"{self.folder.bin}:{found['PATH']}",
            "SLURM_CONF": str(self.folder.path / "slurm.conf"),
            "SLURM_JOB_USER": entry.pw_name,
            "SLURM_JOB_UID": str(entry.pw_uid),
            "SLURM_JOB_GID": str(entry.pw_gid),
        }

    def _command(self, file: Path) -> list[str]:
        interpreter = _interpreter(self.spec["script"])
        if not self.has_slurms_commands:
            return [*interpreter, str(file)]
        if LOGIN_SHELL.fullmatch(" ".join(interpreter)):  # Its profile may set PATH anew.
            again = f'PATH={shlex.quote(str(self.folder.bin))}:$PATH SLURM_TASK_PID=$$; . "$0"'
            return [*interpreter, "-c", f"export SLURM_TASK_PID; {again}", str(file)]
        # Only the process itself knows its PID in time.
        return [bash(), "-c", 'SLURM_TASK_PID=$$ exec "$@"', "shunter", *interpreter, str(file)]


@contextmanager
def prepared(attempt_id: str, spec: Spec, confinement: JobConfinement) -> Iterator[Script]:
    """Make the job's folder for as long as its script needs it."""
    if refusal := spec.get("refusal"):
        raise CannotStart(refusal)
    account = Account.for_job(spec)
    if "upload" in spec:
        unpacking.unpack(spec["upload"], account)
    with JobFolder.create(attempt_id, account) as folder:
        script = Script(attempt_id, spec, account, folder, confinement)
        with script.steps:
            commands.write(folder.bin, ["shunter"])
            if script.has_slurms_commands:
                commands.write(folder.bin, SLURM_COMMANDS)
                folder.write("slurm.conf", job_folder.SLURM_CONF, account)
            yield script


def spawn(command: Sequence[str], **options: Any) -> int:
    process = subprocess.Popen(command, start_new_session=True, **options)
    process.returncode = 0  # Or Popen would reap it, and the supervisor never learn its status.
    return process.pid


def _interpreter(script: str) -> list[str]:
    # Reading the shebang here lets scripts run where the temporary folder is noexec.
    first_line = script.lstrip().partition("\n")[0]
    shebang = first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []
    return shebang or [bash()]
