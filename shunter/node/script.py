"""Starting a job's script: as whom, where, and with what environment."""

import os
import pwd
import shutil
import signal
import tempfile
from pathlib import Path
from typing import NoReturn

from shunter.node.protocol import Spec

ATTEMPT_VARIABLE = "SHUNTER_ATTEMPT"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class CannotStart(Exception):
    pass


def inherited_environment() -> dict[str, str]:
    """The few of the worker's variables that a job may see. Secrets are not among them."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "LANG", "TZ") or name.startswith("LC_")
    }


def account_for(spec: Spec) -> pwd.struct_passwd:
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
    try:
        return pwd.getpwuid(os.geteuid())
    except KeyError:  # A container may run under a number that has no name.
        return pwd.struct_passwd((str(os.geteuid()), "", os.geteuid(), os.getegid(), "", "/", ""))


class Script:
    """A started script, in a session of its own. `output` is where to read what it prints."""

    def __init__(self, attempt_id: str, spec: Spec) -> None:
        self._spec = spec
        self._account = account = account_for(spec)
        self._switches = account.pw_uid != os.geteuid()
        self._environment = self._make_environment(attempt_id)

        # The data folder is closed to other accounts, so the script cannot stand there.
        self._folder = Path(tempfile.mkdtemp(prefix="shunter-job-"))
        self._file = self._folder / "script"
        self._file.touch(mode=0o700)
        self._file.write_text(spec["script"], encoding="utf-8")

        # A pipe, because `echo > /dev/stderr` would truncate a file.
        self.output, output_end = os.pipe()
        self._failure, failure_end = os.pipe()
        if self._switches:
            os.fchown(output_end, account.pw_uid, account.pw_gid)
            os.chown(self._file, account.pw_uid, account.pw_gid)
            self._folder.chmod(0o711)

        self.pid = os.fork()
        if self.pid == 0:
            self._become_the_job(output_end, failure_end)
        os.close(output_end)
        os.close(failure_end)
        os.set_blocking(self.output, False)

    def close(self) -> str:
        """Tidy up once it has exited. Returns why it could not start, if it could not."""
        shutil.rmtree(self._folder, ignore_errors=True)
        return os.read(self._failure, 4096).decode(errors="replace")

    def _make_environment(self, attempt_id: str) -> dict[str, str]:
        environment = inherited_environment()
        if self._switches or "PATH" not in environment:
            environment["PATH"] = SYSTEM_PATH
        return environment | {
            "HOME": self._account.pw_dir,
            "USER": self._account.pw_name,
            "LOGNAME": self._account.pw_name,
            "SHELL": self._account.pw_shell or "/bin/sh",
            **self._spec["env"],
            ATTEMPT_VARIABLE: attempt_id,
        }

    def _command(self) -> list[str]:
        # Reading the shebang here lets scripts run where the temporary folder is noexec.
        first_line = self._spec["script"].lstrip().partition("\n")[0]
        shebang = first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []
        return [*(shebang or [shutil.which("bash") or "/bin/bash"]), str(self._file)]

    def _become_the_job(self, output: int, failure: int) -> NoReturn:
        account, doing = self._account, "set up the process"
        try:
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
            # Privileges go first: subprocess.Popen would enter the job's folder as root.
            if self._switches:
                doing = f"become {account.pw_name}"
                os.initgroups(account.pw_name, account.pw_gid)
                os.setgid(account.pw_gid)
                os.setuid(account.pw_uid)
            has_home = os.access(account.pw_dir, os.X_OK)
            workdir = self._spec["workdir"] or (account.pw_dir if has_home else "/tmp")
            doing = f"enter the working folder {workdir}"
            os.chdir(workdir)
            command = self._command()
            doing = f"run {command[0]}"
            os.execvpe(command[0], command, self._environment)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else error
            os.write(failure, f"cannot {doing[:500]}: {cause}".encode(errors="replace"))
        finally:
            os._exit(127)
