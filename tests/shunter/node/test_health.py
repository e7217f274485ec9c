"""A site's health check and clean-up, as real commands."""

import signal

import msgspec
import pytest

from shunter.common.node_protocol import Ending
from shunter.errors import ShunterError, Unreachable
from shunter.node import hooks
from shunter.node.hardware import Machine
from shunter.node.processes import ProcessIdentity
from shunter.node.retention import Retention
from shunter.node.settings import NodeSettings
from shunter.node.worker import Worker
from tests.shunter.node.builders import as_root, wait_for_output
from tests.support.waiting import until


def pause(folder):
    """A command that waits for the test."""
    return f"touch {folder}/paused; until [ -e {folder}/go ]; do sleep .05; done"


def test_the_check_runs_before_the_job_and_the_clean_up_after(node, tmp_path):
    log = tmp_path / "log"
    node.restart(health_check=f"echo check >> {log}", cleanup=f"echo $SHUNTER_JOB_OUTCOME >> {log}")
    ending, _ = node.run(f"echo job >> {log}; false")
    assert log.read_text().split() == ["check", "job", "failed"]
    assert not ending.keys() & {"node_fault", "never_ran"}


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("echo GPU 1; echo is gone >&2; exit 3", "exited with status 3: GPU 1 is gone"),
        ("false", "exited with status 1"),
        ("kill -9 $$", "was killed by signal 9"),
        (r"printf 'a\0b\xff\e[0m'; false", "exited with status 1: a b� [0m"),
        ("seq 1000000; false", " 999999 1000000"),
    ],
)
def test_a_failing_check_keeps_the_script_from_running(node, tmp_path, command, fault):
    node.restart(health_check=command, cleanup=f"touch {tmp_path}/ran")
    ending, _ = node.run(f"touch {tmp_path}/ran")
    assert (ending["outcome"], ending["exit_code"], ending["never_ran"]) == ("failed", None, True)
    assert ending["node_fault"].startswith("The health check ")
    assert ending["node_fault"].endswith(fault)
    assert msgspec.convert(ending, Ending) == ending
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("rest", ["wait", "yes", "exec >&- 2>&-; wait"])
def test_a_check_that_hangs_is_killed_with_its_children(tmp_path, rest):
    command = f"sleep 600 >&- 2>&- & echo $! > {tmp_path}/pid; {rest}"
    fault = hooks.check_health(NodeSettings(health_check=command, health_check_timeout_s=1), {})
    assert fault.startswith("The health check did not end within 1 s")
    until(lambda: not ProcessIdentity.of(int((tmp_path / "pid").read_text())).is_alive())


def test_a_daemon_that_the_check_starts_is_not_the_jobs(node, tmp_path):
    node.restart(health_check=f"setsid sleep 60 & echo $! >> {tmp_path}/pids")
    assert {node.run("true")[0]["outcome"] for _ in range(4)} == {"succeeded"}
    daemons = [ProcessIdentity.of(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    alive = [daemon.is_alive() for daemon in daemons]
    for daemon in daemons:
        daemon.signal(signal.SIGKILL)
    assert alive == [True] * 4


def test_the_checks_time_is_not_the_jobs(node, tmp_path):
    node.restart(health_check=f"sleep 1.1; date +%s > {tmp_path}/checked")
    _, deadline = node.run("echo $SHUNTER_DEADLINE", time_limit_s=600)
    assert int(deadline) >= int((tmp_path / "checked").read_text()) + 600


@pytest.mark.parametrize("outcome", ["cancelled", "lost"])
def test_a_job_that_is_stopped_during_the_check_never_starts(node, tmp_path, outcome):
    node.restart(health_check=f"{pause(tmp_path)}; [ {outcome} = cancelled ]")
    record = node.start(f"touch {tmp_path}/ran")
    until((tmp_path / "paused").exists)
    record.ask_to_stop() if outcome == "cancelled" else record.supervisor().signal(signal.SIGTERM)
    (tmp_path / "go").touch()
    ending = until(record.ending)
    assert (ending["outcome"], ending.get("node_fault")) == (outcome, None)
    assert not (tmp_path / "ran").exists()


@as_root
def test_the_commands_run_as_the_worker_with_no_variable_of_its_or_the_jobs(node, tmp_path):
    node.restart(health_check=f"(id -un; env) > {tmp_path}/seen")
    own = {"BASH_ENV": "/hush", "SHUNTER_JOB_NAME": "hush", "CUDA_VISIBLE_DEVICES": "hush"}
    node.run("true", env=own, account="daemon", gpus=[1])
    seen = (tmp_path / "seen").read_text()
    named = {"SHUNTER_JOB_ID=1", "SHUNTER_JOB_ACCOUNT=daemon", "SHUNTER_JOB_GPUS=GPU-b"}
    assert {"root", f"SHUNTER_NODE={tmp_path.name}", *named} <= set(seen.splitlines())
    assert "hush" not in seen


@pytest.mark.parametrize(("outcome", "exit_code"), [("succeeded", 0), ("lost", None)])
def test_the_ending_waits_for_the_clean_up_and_carries_its_fault(
    node, tmp_path, outcome, exit_code
):
    def reported_ending():
        return node.attempts.report()[0]["ending"]

    node.restart(cleanup=f"echo >> {tmp_path}/runs; {pause(tmp_path)}; echo disk is dirty; false")
    record = node.start("echo ready; sleep 600" if outcome == "lost" else "echo ready")
    wait_for_output(record, "ready")
    if outcome == "lost":
        record.supervisor().signal(signal.SIGKILL)
    until(lambda: reported_ending() or (tmp_path / "paused").exists())
    assert reported_ending() is None
    (tmp_path / "go").touch()
    ending = until(reported_ending)
    assert (ending["outcome"], ending["exit_code"]) == (outcome, exit_code)
    assert ending["node_fault"] == "The clean-up after job 1 exited with status 1: disk is dirty"
    assert ("never_ran" in ending, (tmp_path / "runs").read_text()) == (False, "\n")


class RecordingServer:
    url, is_up = "", True

    def __init__(self, node_folder):
        self.node_folder = node_folder

    def write(self, samples):
        raise Unreachable("It takes no samples.")

    def sync(self, report, timeout_s):
        self.report = report
        if not self.is_up:
            raise Unreachable("It is down.")
        return {"interval_s": 1, "queue": "", "orders": []}


@pytest.fixture
def worker(tmp_path):
    check = f"[ -e {tmp_path}/go ] || {{ {pause(tmp_path)}; }}; ! cat {tmp_path}/fault"
    settings = NodeSettings(health_check=check, health_check_every_s=3600)
    worker = Worker(RecordingServer(tmp_path), Machine(1, 1024, []), None, Retention(), settings)
    yield worker
    worker.attempts.launcher.close()


def next_report(worker):
    worker.sync()
    return worker.server.report


def test_a_slow_check_on_the_timer_delays_no_report_and_wakes_the_worker(worker, tmp_path):
    worker.health.start()
    until((tmp_path / "paused").exists)
    assert "health_fault" not in next_report(worker)
    (tmp_path / "fault").write_text("too hot")
    (tmp_path / "go").touch()
    assert worker.wake_fifo.wait(60)
    assert next_report(worker)["health_fault"] == "The health check exited with status 1: too hot"


def test_a_failure_is_sent_until_it_is_answered_and_a_later_one_again(worker, tmp_path):
    (tmp_path / "go").touch()
    for _ in range(2):
        (tmp_path / "fault").write_text("too hot")
        worker.health.check()
        worker.server.is_up = False
        with pytest.raises(Unreachable):
            worker.sync()
        (tmp_path / "fault").unlink()
        worker.health.check()
        worker.server.is_up = True
        assert "too hot" in next_report(worker)["health_fault"]
        assert "health_fault" not in next_report(worker)


def test_each_report_names_the_confinement_and_the_foreign_gpus(worker):
    worker.foreign_gpus.numbers = [2]
    report = next_report(worker)
    assert (report["confinement"], report["foreign_gpus"]) == ("affinity", [2])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("SHUNTER_HEALTH_CHECK", "echo 'unclosed"),
        ("SHUNTER_CLEANUP", "if true"),
        ("SHUNTER_HEALTH_CHECK_EVERY_S", "5m"),
        ("SHUNTER_HEALTH_CHECK_TIMEOUT_S", "0"),
        ("SHUNTER_CLEANUP_TIMEOUT_S", "9" * 30),
        ("SHUNTER_GPU_CHECK_EVERY_S", "-1"),
        ("SHUNTER_CGROUP", "yes"),
        ("SHUNTER_PROCESSES_PER_CPU", "0"),
        ("SHUNTER_CPU_LOCK_DIR", __file__),
    ],
)
def test_a_malformed_setting_is_named(monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(ShunterError, match=f"^{name} must be "):
        NodeSettings.from_environment()
