"""Real jobs that are preempted, warned and given more time."""

import hashlib
import json
import shlex
import subprocess
import sys
import time

import pytest

from tests.e2e.conftest import service_on
from tests.support.service import SHUNTER, Service
from tests.support.waiting import until

STEPS = 2000
TRAINING = f"""
import hashlib, json, os, signal, time
from pathlib import Path

saved, told = Path("checkpoint"), []
signal.signal(signal.SIGUSR1, lambda *_: told.append(True))
step, state = json.loads(saved.read_text()) if saved.exists() else (0, "")
print("from step", step)
while step < {STEPS} and not told:
    if step == 700 and not saved.exists():
        print("well under way")
        while not told:
            time.sleep(0.05)
    step, state = step + 1, hashlib.sha256(state.encode()).hexdigest()
time.sleep(0.5)  # Saving takes longer than the script's shell does to die.
saved.write_text(json.dumps([step, state]))
print("result", state) if step == {STEPS} else print("saved")
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with service_on("embedded", tmp_path_factory.mktemp("control")) as service:
        rules = {"preemption": True, "preempt_min_runtime_s": 0, "preempt_grace_s": 120}
        service.api.patch("pools/default/", json=rules).raise_for_status()
        yield service


pytestmark = pytest.mark.xdist_group("control")


def test_a_preempted_job_saves_resumes_and_gives_the_result_of_an_unbroken_run(service, tmp_path):
    command = f"{shlex.join([sys.executable, '-c', TRAINING])}\ntrue"
    fields = {"cpus": 2, "preemptible": True, "checkpoint_signal": "USR1"}
    training = service.submit(command, workdir=str(tmp_path), **fields)
    until(lambda: "under way" in service.output(training), "it to get going")
    urgent = service.submit("cat checkpoint", workdir=str(tmp_path), priority=5)

    assert service.wait_for(training, "succeeded")["try_number"] == 2
    unbroken = ""
    for _ in range(STEPS):
        unbroken = hashlib.sha256(unbroken.encode()).hexdigest()
    assert service.output(training).endswith(f"from step 701\nresult {unbroken}\n")
    assert service.output(urgent).startswith("[701,")


def test_a_job_finds_its_deadline_and_an_extension_moves_it(service):
    script = """echo $SHUNTER_DEADLINE
    until (( $(cat $SHUNTER_DEADLINE_FILE) > SHUNTER_DEADLINE )); do sleep 0.1; done
    cat $SHUNTER_DEADLINE_FILE"""
    job = service.submit(script, time_limit_s=600)
    until(lambda: service.output(job), "its first line")
    service.api.patch(f"jobs/{job}/", json={"time_limit_s": 1600}).raise_for_status()
    service.wait_for(job, "succeeded")
    before, after = map(int, service.output(job).split())
    assert 999 <= after - before <= 1001


def test_a_warning_reaches_the_program_that_catches_it_and_spares_the_shell(service):
    waits = "import signal; signal.signal(10, lambda *_: 0); print('ready'); signal.pause()"
    script = f"{shlex.join([sys.executable, '-c', waits])}\necho warned"
    job = service.submit(script, time_limit_s=3600, warning_signal="USR1", warning_before_s=599)
    until(lambda: service.output(job), "it to be ready")
    time.sleep(0.2)
    service.api.patch(f"jobs/{job}/", json={"time_limit_s": 600}).raise_for_status()
    service.wait_for(job, "succeeded")
    assert service.output(job) == "ready\nwarned\n"


def test_the_commands_announce_maintenance_and_extend_a_job(service):
    def shunter(*words):
        done = subprocess.run([*SHUNTER, *words], env=service.environment, capture_output=True)
        return (done.stdout + done.stderr).decode()

    job = shunter("submit", "--time=1h", "--preemptible", "--grace=5", "sleep", "600").strip()
    assert service.wait_for(int(job), "running")["preemptible"]
    said = shunter("maintenance", "add", "--start=now+2h", "--for=1h", "--reason=new PDU")
    assert "keeps default free" in said
    assert "run into the maintenance" in shunter("change", job, "--time=3h")
    [window] = json.loads(shunter("maintenance", "list", "--json"))
    assert window["overlapping_jobs"] == [int(job)]
    assert "new PDU" in shunter("maintenance", "list")
    shunter("maintenance", "end", str(window["id"]))
    assert "No maintenance" in shunter("maintenance", "list")
    shunter("cancel", job)
    service.wait_for(int(job), "cancelled")


def test_four_busy_threads_in_a_confined_job_of_one_cpu_use_one_core(service):
    busy = """
import hashlib, os, threading, time
block, began = bytes(1 << 24), time.monotonic()
def work():
    while time.monotonic() < began + 1:
        hashlib.sha256(block)  # It lets go of the interpreter's lock.
threads = [threading.Thread(target=work) for _ in range(4)]
[each.start() for each in threads], [each.join() for each in threads]
cores = time.process_time() / (time.monotonic() - began)
print(len(os.sched_getaffinity(0)), os.environ["OMP_NUM_THREADS"], cores)
"""
    job = service.submit(shlex.join([sys.executable, "-c", busy]), cpus=1)
    service.wait_for(job, "succeeded")
    allowed, threads, cores = service.output(job).split()
    assert (allowed, threads) == ("1", "1")
    assert float(cores) < 1.2


def test_a_failed_health_check_drains_the_node_and_the_job_waits_with_its_retries(tmp_path):
    (fault := tmp_path / "fault").write_text("")
    check = f"cat {fault}; test ! -s {fault}"
    with Service(tmp_path, SHUNTER_HEALTH_CHECK=check).migrated() as service:
        service.wait_for(service.submit("true"), "succeeded")
        fault.write_text("ECC errors on GPU 0")
        job = service.submit("echo ran")
        until(lambda: service.api.get("nodes/").json()["results"][0]["drained"], "a drain")
        [node] = service.api.get("nodes/").json()["results"]
        assert "ECC errors on GPU 0" in node["drain_reason"]
        service.wait_for(job, "queued")

        fault.write_text("")
        service.api.post(f"nodes/{node['id']}/resume/").raise_for_status()
        service.wait_for(job, "succeeded")
        assert service.output(job).count("ran\n") == 1
