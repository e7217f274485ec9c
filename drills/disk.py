"""The disk drill: `shunter up` keeps its rows, samples and node on one small filesystem.

One job prints far more than that holds, and then another fills it and leaves it full.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from drills import process_tree
from drills.deployments import TIMEOUT_S, Deployment, EmbeddedDeployment
from drills.report import DrillReport
from tests.support.waiting import until

DISK_MB = 256
# A mount in a namespace of its own goes with the last process there, however the drill ends.
IN_OWN_MOUNTS = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
NEIGHBOUR = "n=0; until [ -e {gate} ]; do echo $((n += 1)); sleep 0.05; done; echo $n > {count}"


class JobResult(NamedTuple):
    state: str
    detail: str
    output: str


def can_mount() -> bool:
    with tempfile.TemporaryDirectory() as folder, suppress(FileNotFoundError):
        command = [*IN_OWN_MOUNTS, "mount", "-t", "tmpfs", "drill", folder]
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


def run(flood_mb: int, folder: Path) -> DrillReport:
    report = DrillReport(f"Disk: embedded set-up on {DISK_MB} MB")
    with (
        _small_disk(folder / "disk") as disk,
        process_tree.adopting_orphans(),
        EmbeddedDeployment(folder, data=disk / "home", nodes=1) as deployment,
    ):
        stalls = []
        try:
            _flood(deployment, disk, flood_mb, report)
            _fill(deployment, disk, report)
        except AssertionError as error:
            stalls.append(str(error))
        report.check("The service went on", stalls + deployment.unexpected_exits())
    return report


def differences(result: JobResult, state: str, ending: str, *, whole: bool = True) -> Iterator[str]:
    """Yield how a job differs from the expected state and output, or end of output."""
    if result.state != state or result.detail.startswith("some output was lost"):
        yield f"it is {result.state}: {result.detail}"
    if not (result.output == ending if whole else result.output.endswith(ending)):
        yield f"its output has {len(result.output):,} bytes, and ends {result.output[-40:]!r}"


def _flood(deployment: Deployment, disk: Path, flood_mb: int, report: DrillReport) -> None:
    free = [shutil.disk_usage(disk).free]

    def measure() -> bool:
        free.append(shutil.disk_usage(disk).free)
        return done.exists()

    with _neighbour(deployment, "the flood", report):
        done = deployment.folder / "flooded"
        script = f"yes | head -c {flood_mb}M; echo the end; touch {shlex.quote(str(done))}"
        job = _submit(deployment, script)
        until(measure, "the flood to end", TIMEOUT_S + flood_mb / 10, every_s=0.005)
        report.log(f"a job printed {flood_mb:,} MB, and {min(free) >> 20} MB stayed free")
        report.check(
            "The flood left free space", ["the disk was full"] if min(free) < 1 << 20 else []
        )
        result = _await_result(deployment, job)
        report.check(
            "It kept its tail", differences(result, "succeeded", "y\nthe end\n", whole=False)
        )


def _fill(deployment: Deployment, disk: Path, report: DrillReport) -> None:
    filler = disk / "filler"
    with _neighbour(deployment, "the full disk", report):
        job = _submit(deployment, f"cat /dev/zero > {shlex.quote(str(filler))}")
        result = _await_result(deployment, job)
        report.log(f"a job wrote {filler.stat().st_size >> 20} MB to a file, and left it there")
        found = differences(result, "failed", "No space left on device\n", whole=False)
        report.check("The job that filled the disk failed, and says why", found)
        fault = until(
            lambda: _call(deployment, "GET", "nodes/").json()["results"][0]["fault"], "a fault"
        )
        report.log(f"the node says: {fault}")
        waiter = _submit(deployment, "echo later")
    filler.unlink()
    report.log("deleted the file")
    found = differences(_await_result(deployment, waiter), "succeeded", "later\n")
    report.check("A job that was submitted meanwhile ran", found)


@contextmanager
def _neighbour(deployment: Deployment, of: str, report: DrillReport) -> Iterator[None]:
    """Run a job that prints numbers during the block, then check that none was lost."""
    gate, count = (
        Path(tempfile.mkdtemp(dir=deployment.folder), name) for name in ("gate", "count")
    )
    job = _submit(
        deployment, NEIGHBOUR.format(gate=shlex.quote(str(gate)), count=shlex.quote(str(count)))
    )
    until(lambda: _call(deployment, "GET", f"jobs/{job}/log/").text, "the neighbour", TIMEOUT_S)
    yield
    gate.touch()
    until(lambda: count.exists() and count.read_text(), "the neighbour to end", TIMEOUT_S)
    counted = "".join(f"{n + 1}\n" for n in range(int(count.read_text())))
    found = differences(_await_result(deployment, job), "succeeded", counted)
    report.check(f"The neighbour of {of} succeeded, with all its output", found)


def _submit(deployment: Deployment, script: str) -> int:
    job = {"pool": "default", "command": script, "env": {"LC_ALL": "C"}}
    return int(_call(deployment, "POST", "jobs/", job).json()["id"])


def _await_result(deployment: Deployment, job_id: int) -> JobResult:
    def ended() -> Any:
        job = _call(deployment, "GET", f"jobs/{job_id}/").json()
        return job if job["final"] else None

    job = until(ended, f"job {job_id} to end", TIMEOUT_S, every_s=0.2)
    return JobResult(
        job["state"], job["detail"], _call(deployment, "GET", f"jobs/{job_id}/log/").text
    )


def _call(deployment: Deployment, method: str, path: str, body: object = None) -> httpx.Response:
    def answer() -> httpx.Response | None:
        with suppress(httpx.TransportError):
            response = deployment.api.request(method, path, json=body)
            return None if response.is_server_error else response.raise_for_status()
        return None

    return until(answer, f"an answer to {method} {path}", TIMEOUT_S, every_s=0.2)


@contextmanager
def _small_disk(mount_point: Path) -> Iterator[Path]:
    mount_point.mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "drill", mount_point], check=True
    )
    try:
        yield mount_point
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)
