"""Runs a site's health check and clean-up. Each returns how it failed, or "" if it did not."""

import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from shunter.common.node_protocol import Outcome, Spec
from shunter.common.unix_accounts import SYSTEM_PATH, bash, identity, own_account
from shunter.node.record import Record
from shunter.node.script import ATTEMPT_VARIABLE, inherited_environment
from shunter.node.settings import NodeSettings

MAX_OUTPUT_BYTES = 900
PIPE_READ = 1 << 20
POLL_S = 0.02
KILL_TIMEOUT_S = 1


def check_health(settings: NodeSettings, variables: dict[str, str]) -> str:
    timeout_s = settings.health_check_timeout_s
    return _run("The health check", settings.health_check, variables, timeout_s)


def clean_up(settings: NodeSettings, variables: dict[str, str], outcome: Outcome) -> str:
    variables = variables | {"SHUNTER_JOB_OUTCOME": outcome}
    name = f"The clean-up after job {variables['SHUNTER_JOB_ID']}"
    return _run(name, settings.cleanup, variables, settings.cleanup_timeout_s)


def node_variables(node_folder: Path) -> dict[str, str]:
    return {"SHUNTER_POOL": node_folder.parent.name, "SHUNTER_NODE": node_folder.name}


def job_variables(record: Record, spec: Spec) -> dict[str, str]:
    """Name the job. Its submitter chose none of these values, since the command may be root's."""
    return node_variables(record.node_folder) | {
        ATTEMPT_VARIABLE: record.id,
        "SHUNTER_JOB_ID": str(spec["job"]),
        "SHUNTER_JOB_ACCOUNT": (os.geteuid() == 0 and spec["account"]) or own_account().pw_name,
        "SHUNTER_JOB_GPUS": spec["env"].get("CUDA_VISIBLE_DEVICES", ""),
    }


def _run(name: str, command: str, variables: dict[str, str], timeout_s: float) -> str:
    try:
        process = subprocess.Popen(
            [bash(), "-c", "--", command],
            env={"PATH": SYSTEM_PATH}
            | inherited_environment()
            | identity(own_account())
            | variables,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f"{name} could not be started: {error}"
    assert process.stdout
    with process.stdout as pipe:
        output = _read_until_exit(process, pipe.fileno(), time.monotonic() + timeout_s)
    if (status := process.returncode) == 0:
        return ""
    if status is None:
        _kill(process)
        how = f"did not end within {timeout_s:g} s"
    else:
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    return ": ".join(filter(None, [f"{name} {how}", _one_line(output)]))


def _read_until_exit(process: subprocess.Popen[bytes], pipe: int, deadline: float) -> bytes:
    """Return the end of the output. A daemon that the command starts may keep the pipe open."""
    output, is_last = b"", False
    (readable := select.poll()).register(pipe, select.POLLIN)
    while not is_last:
        is_last = process.poll() is not None or time.monotonic() >= deadline
        if not readable.poll(0 if is_last else POLL_S * 1000):
            continue
        if not (data := os.read(pipe, PIPE_READ)):
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            break
        output = (output + data)[-MAX_OUTPUT_BYTES - 1 :]
    return output


def _kill(process: subprocess.Popen[bytes]) -> None:
    # A process that waits for a faulty driver or filesystem may not die.
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(KILL_TIMEOUT_S)


def _one_line(output: bytes) -> str:
    """Make printable text of the output, which the server can store."""
    text = output[-MAX_OUTPUT_BYTES:].decode(errors="replace")
    words = "".join(each if each.isprintable() else " " for each in text).split()
    return "…" * (len(output) > MAX_OUTPUT_BYTES) + " ".join(words)
