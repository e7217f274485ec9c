"""A worker's settings for confinement and health, which it takes from its environment."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, Self

from shunter.common.node_protocol import Spec
from shunter.common.unix_accounts import bash
from shunter.errors import ShunterError

MAX_SECONDS = 365 * 86_400
MAX_PROCESSES = 1 << 22
"""The most that Linux allows on a machine."""


class StoredSpec(Spec):
    """A spec in its record. Supervisors have none of the worker's environment."""

    node_settings: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class NodeSettings:
    health_check: str = ""
    health_check_every_s: int = 300
    health_check_timeout_s: int = 60
    cleanup: str = ""
    cleanup_timeout_s: int = 300
    gpu_check_every_s: int = 10
    cgroup: str = ""
    """The folder of the delegated cgroup, under which jobs get theirs."""
    processes_per_cpu: int = 4096
    cpu_lock_dir: str = "/sys/devices/system/cpu"
    pins: bool = True
    """Whether jobs can be pinned. The worker turns this off if it declares CPUs that it lacks."""

    @classmethod
    def from_environment(cls) -> Self:
        """Raises ShunterError, with the variable's name, if one is malformed."""

        def seconds(name: str, default: int, minimum: int = 0) -> int:
            return whole_number(name, default, minimum, MAX_SECONDS)

        return cls(
            health_check=_command("SHUNTER_HEALTH_CHECK"),
            health_check_every_s=seconds("SHUNTER_HEALTH_CHECK_EVERY_S", cls.health_check_every_s),
            health_check_timeout_s=seconds(
                "SHUNTER_HEALTH_CHECK_TIMEOUT_S", cls.health_check_timeout_s, 1
            ),
            cleanup=_command("SHUNTER_CLEANUP"),
            cleanup_timeout_s=seconds("SHUNTER_CLEANUP_TIMEOUT_S", cls.cleanup_timeout_s, 1),
            gpu_check_every_s=seconds("SHUNTER_GPU_CHECK_EVERY_S", cls.gpu_check_every_s),
            cgroup=_absolute_path("SHUNTER_CGROUP"),
            processes_per_cpu=whole_number(
                "SHUNTER_PROCESSES_PER_CPU", cls.processes_per_cpu, 1, MAX_PROCESSES
            ),
            cpu_lock_dir=_folder("SHUNTER_CPU_LOCK_DIR") or cls.cpu_lock_dir,
        )

    @classmethod
    def stored_in(cls, spec: StoredSpec) -> Self:
        return cls(**spec.get("node_settings", {}))


def whole_number(name: str, default: int, minimum: int = 0, maximum: int | None = None) -> int:
    """Read a variable. Raises ShunterError unless it is unset, or a number within the bounds."""
    text = os.environ.get(name) or str(default)
    if not (text.strip().isdecimal() and minimum <= int(text) <= (maximum or int(text))):
        bounds = f"{minimum} to {maximum}" if maximum else f"{minimum} or more"
        raise ShunterError(f"{name} must be a whole number, {bounds}; it is {text!r}.")
    return int(text)


def _command(name: str) -> str:
    if command := os.environ.get(name, "").strip():
        parse_only = [bash(), "-n", "-c", "--", command]
        parsed = subprocess.run(parse_only, capture_output=True, text=True, errors="replace")
        if parsed.returncode:
            problem = parsed.stderr.partition("\n")[0]
            raise ShunterError(f"{name} must be a command for bash; {problem}.")
    return command


def _absolute_path(name: str) -> str:
    if (text := os.environ.get(name, "")) and not Path(text).is_absolute():
        raise ShunterError(f"{name} must be an absolute path; it is {text!r}.")
    return text


def _folder(name: str) -> str:
    if (text := _absolute_path(name)) and not os.access(f"{text}/", os.R_OK):
        raise ShunterError(f"{name} must be a folder that the worker can read; it is {text!r}.")
    return text
