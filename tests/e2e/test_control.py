"""Real jobs that are preempted, warned and given more time."""

import hashlib
import shlex
import sys
import time

import pytest

from tests.e2e.conftest import service_on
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
