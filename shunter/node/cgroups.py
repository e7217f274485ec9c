"""A job's cgroup, under the cgroup v2 subtree that was delegated to its worker."""

import errno
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shunter.common.unix_accounts import bash
from shunter.errors import ShunterError

REQUIRED_CONTROLLERS = ("cpu", "memory", "pids")
CPU_PERIOD_US = 100_000
REMOVE_TIMEOUT_S = 10


def prepare(delegated: Path) -> None:
    """Enable the controllers for jobs, and try one cgroup out. Raises ShunterError with why not."""
    if not (delegated / "cgroup.type").exists():  # The machine's root cgroup has none either.
        raise ShunterError("it is not a cgroup below the root of a cgroup v2 hierarchy")
    trial = Cgroup(delegated / f"trial-{os.getpid()}")
    try:
        offered = (delegated / "cgroup.controllers").read_text().split()
        if missing := [name for name in REQUIRED_CONTROLLERS if name not in offered]:
            raise ShunterError(f"it lacks these controllers: {', '.join(missing)}")
        if (delegated / "cgroup.procs").read_text().strip():
            raise ShunterError("it has processes of its own, which must be in a cgroup below it")
        wanted = (name for name in (*REQUIRED_CONTROLLERS, "cpuset") if name in offered)
        (delegated / "cgroup.subtree_control").write_text(" ".join(f"+{n}" for n in wanted))
        trial.path.mkdir(exist_ok=True)
        # A move also needs the right to write to the common ancestor of the two cgroups.
        move = [bash(), "-c", 'echo $$ > "$0"', str(trial.path / "cgroup.procs")]
        if subprocess.run(move, capture_output=True).returncode:
            raise ShunterError("the worker's account may not move processes into it")
    except OSError as error:
        raise ShunterError(f"cannot use {error.filename or 'it'}: {error.strerror}") from None
    finally:
        trial.remove()


@dataclass(frozen=True)
class Cgroup:
    path: Path

    @classmethod
    def of_attempt(cls, delegated: str, job: int, attempt_id: str) -> Self:
        return cls(Path(delegated, f"job-{job}-{attempt_id}"))

    def create(self, *, cpus: int, processes: int) -> None:
        self.path.mkdir(exist_ok=True)
        self._set("cpu.max", f"{cpus * CPU_PERIOD_US} {CPU_PERIOD_US}")
        self._set("pids.max", processes)
        self._set("memory.oom.group", 1)  # Or the job would go on without one of its processes.

    def pin(self, cpus: Sequence[int]) -> bool:
        """Keep it to the CPUs. Returns False if the cpuset controller was not delegated."""
        if "cpuset" not in (self.path.parent / "cgroup.subtree_control").read_text():
            return False
        self._set("cpuset.cpus", ",".join(map(str, cpus)))
        return True

    def limit_memory(self, limit_mb: int) -> None:
        self._set("memory.max", limit_mb << 20)
        with suppress(OSError):  # A kernel that does not account for swap has no such file.
            self._set("memory.swap.max", 0)

    def add_this_process(self) -> None:
        self._set("cgroup.procs", os.getpid())

    def memory_events(self) -> dict[str, int]:
        try:
            lines = (self.path / "memory.events").read_text().splitlines()
        except OSError:
            return {}
        return {name: int(count) for name, count in map(str.split, lines)}

    def remove(self) -> None:
        """Kill what is in it, and delete it with any cgroups that the job made below it."""
        with suppress(OSError):  # Linux has this file since 5.14.
            self._set("cgroup.kill", 1)
        give_up_at = time.monotonic() + REMOVE_TIMEOUT_S
        while time.monotonic() < give_up_at:
            try:
                for folder, _, _ in os.walk(self.path, topdown=False):
                    Path(folder).rmdir()
                return
            except OSError as error:
                if error.errno != errno.EBUSY:
                    return
            time.sleep(0.01)

    def _set(self, name: str, value: object) -> None:
        (self.path / name).write_text(str(value))
