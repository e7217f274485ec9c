"""Running Slurm's own commands, each with a timeout and an environment of our making."""

import os
import pwd
import secrets
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from django.conf import settings

from scheduler.executors.slurm.formats import accounting, config, hosts, layout, queue
from scheduler.executors.slurm.formats.queue import Entry

T = TypeVar("T")
Account = pwd.struct_passwd

PASSED_ON = ("PATH", "SLURM_CONF", "SLURM_CONF_SERVER")
FORMATS = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "LC_ALL": "C"}
LOCAL = "--local"
"""Without it, a federation may list its other clusters' jobs and nodes as this one's."""


class SlurmError(Exception):
    """A command failed. The text is fit for a page."""


class NotRun(SlurmError):
    """The command was never started, so it has had no effect."""


class NoAnswer(SlurmError):
    def __init__(self, program: str, words: str) -> None:
        super().__init__(f"{program} gave no answer within {settings.SHUNTER_SLURM_TIMEOUT_S} s")
        self.words = words


@dataclass(frozen=True)
class Commands:
    conf: str
    before_each: Callable[[], object] = lambda: None

    def config(self) -> config.Config:
        return self._read(config.read, "scontrol", "show", "config")

    def topology(self) -> str:
        return self._read(str, "scontrol", "show", "topology")

    def partitions(self) -> list[str]:
        return self._read(hosts.partitions, "scontrol", "-a", "-o", "show", "partition")

    def queue(self) -> list[Entry]:
        """List the jobs. Only arrays that need it are listed task by task: they may be huge."""
        entries = self._squeue()
        if merged := queue.merged_arrays(entries):
            apart = self._squeue("-r", "-j", ",".join(map(str, sorted(merged))))
            return queue.with_tasks_apart(entries, apart)
        return entries

    def hosts(self) -> list[hosts.Host]:
        token = secrets.token_hex(6)
        options = "-a", "-N", "-h", "-O", layout.option(hosts.COLUMNS, token)
        return self._read(lambda text: hosts.read(text, token), "sinfo", *options)

    def ended_between(self, since: datetime, until: datetime) -> list[accounting.PastTry]:
        """List the tries that ended in that time. Without their steps, they have no CPU time."""
        now = datetime.now(UTC)
        # Slurm reads a date in the local zone, in which an hour of each year comes twice.
        start, end = (f"now-{int((now - at).total_seconds())}" for at in (since, until))
        return self._sacct("-D", "-S", start, "-E", end, "-s", ",".join(accounting.STATES))

    def last_tries(self, labels: Sequence[str]) -> list[accounting.PastTry]:
        return self._sacct("-X", "-j", ",".join(labels))

    def run(
        self, command: Sequence[str], account: Account | None = None, **options: Any
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run a command, as the account if one is given."""
        self.before_each()
        environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ} | FORMATS
        environment |= {"SLURM_CONF": self.conf} if self.conf else {}
        # Slurm's commands would look for it again and again, for a minute.
        if (conf := environment.get("SLURM_CONF")) and not Path(conf).is_file():
            raise NotRun(f"there is no file {conf}")
        options.setdefault("input", b"")
        if account and account.pw_uid != os.geteuid():
            groups = os.getgrouplist(account.pw_name, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        try:
            return subprocess.run(
                command,
                capture_output=True,
                cwd="/",
                env=environment,
                timeout=settings.SHUNTER_SLURM_TIMEOUT_S,
                check=False,
                **options,
            )
        except subprocess.TimeoutExpired as expired:
            raise NoAnswer(command[0], words(expired.stderr or b"")) from None
        except FileNotFoundError:
            raise NotRun(f"{command[0]} is not on the PATH of Shunter's `slurm` worker") from None
        except OSError as error:
            raise NotRun(f"{command[0]} cannot be run: {error.strerror}") from None

    def _squeue(self, *filters: str) -> list[Entry]:
        token, most = secrets.token_hex(6), settings.SHUNTER_MAX_SUBMISSION
        options = "-a", "-h", "-t", "all", *filters, "-O", layout.option(queue.COLUMNS, token)
        return self._read(lambda text: queue.read(text, token, max_tasks=most), "squeue", *options)

    def _sacct(self, *filters: str) -> list[accounting.PastTry]:
        token = secrets.token_hex(6)
        options = *accounting.options(token), *filters
        return self._read(lambda text: accounting.read(text, token), "sacct", *options)

    def _read(self, read: Callable[[str], T], program: str, *options: str) -> T:
        done = self.run([program, LOCAL, *options])
        # With an unknown column, Slurm says this, prints the column empty, and exits with 0.
        if done.returncode or b"format specification" in done.stderr:
            said = words(done.stderr or done.stdout) or f"exit status {done.returncode}"
            raise SlurmError(f"{program} failed: {said}")
        try:
            return read(done.stdout.decode(errors="replace"))
        except layout.Unreadable as error:
            raise SlurmError(f"{program} cannot be read: {error}") from None


def words(output: bytes) -> str:
    """Return what a command printed, on one line and without each line's prefix."""
    lines = output.decode(errors="replace").replace("\0", "").splitlines()
    bare = (line.rpartition("error: ")[2].strip() for line in lines)
    return "; ".join(dict.fromkeys(filter(None, bare)))[:1000].rstrip(".")
