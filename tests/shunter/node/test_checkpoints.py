"""Stopping a job with its checkpoint signal."""

import signal

import pytest

from tests.shunter.node.builders import LocalNode, printed, python, wait_for_output, with_steps
from tests.support.servers import program
from tests.support.waiting import until

# It takes a while to save, and shows each signal that it gets meanwhile.
SAVER = python("""
    import signal
    told = []
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGXCPU):
        signal.signal(number, lambda number, _: told.append(number))
    os.write(1, b"ready\\n")
    while not told:
        time.sleep(0.02)
    time.sleep(0.7)
    os.write(1, f"saved on {told}\\n".encode())
""")
IN_A_SHELL = f"sh -c '\"$@\"; true' sh {SAVER}"
STUBBORN = "trap 'echo usr1' USR1; trap 'echo term' TERM; echo ready; while :; do sleep .05; done"


def preempt(node, record, number=signal.SIGUSR1, grace_s=600):
    node.send(record, stop=True, stop_with={"signal": number, "grace_s": grace_s})


@pytest.mark.parametrize(
    ("script", "tasks", "number"),
    [
        pytest.param(f"exec {SAVER}", 1, signal.SIGUSR1, id="the script"),
        pytest.param(f"{SAVER}; true", 1, signal.SIGUSR1, id="the child of a shell that dies"),
        pytest.param(f"shunter step -n2 -- {SAVER}", 2, signal.SIGUSR1, id="a local step"),
        pytest.param(f"srun -n2 {SAVER}", 2, signal.SIGTERM, id="srun, on SIGTERM"),
        pytest.param(f"srun -n2 {IN_A_SHELL}", 2, signal.SIGXCPU, id="the children of tasks"),
    ],
)
def test_each_process_gets_the_signal_once_and_time_to_save(node, script, tasks, number):
    record = node.start(script, grace_s=0, **with_steps())
    wait_for_output(record, "ready", tasks)
    for _ in range(3):  # Each reply repeats the order.
        preempt(node, record, number)
    assert until(record.ending)["outcome"] == "cancelled"
    assert printed(record).count(f"saved on [{number:d}]") == tasks, printed(record)


def test_srun_outlives_its_script_and_carries_the_last_words_of_another_node(node, tmp_path):
    (tmp_path / "n2").mkdir()
    other, allocation = LocalNode(tmp_path / "n2"), with_steps()["allocation"]
    allocation["nodes"] = ["n1", "n2"]
    held = other.start("", only_holds=True, allocation=allocation | {"rank": 1})
    record = node.start(f"srun -N2 -n2 {IN_A_SHELL}; true", grace_s=0, allocation=allocation)
    peers = [("127.0.0.1", until(each.step_port)) for each in (record, held)]
    node.send(record, instructions=[{"id": "peers", "peers": peers}])
    wait_for_output(record, "ready", 2)
    preempt(node, record)
    wait_for_output(record, "saved")
    preempt(other, held)
    other.launcher.close()
    assert {until(each.ending)["outcome"] for each in (record, held)} == {"cancelled"}
    assert printed(record).count(f"saved on [{signal.SIGUSR1:d}]") == 2


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_mpi_ranks_get_the_signal_once_and_time_to_save(node, number):
    options = "--allow-run-as-root --oversubscribe --mca odls_base_sigkill_timeout 0"
    record = node.start(f"{program('mpirun')} {options} -np 2 {SAVER}; true", grace_s=0)
    wait_for_output(record, "ready", 2)
    preempt(node, record, number)
    until(record.ending)
    assert printed(record).count(f"saved on [{number:d}]") == 2, printed(record)


def test_a_job_that_outlasts_the_grace_is_killed(node):
    record = node.start(STUBBORN, grace_s=600)
    wait_for_output(record, "ready")
    preempt(node, record, grace_s=1)
    ending = until(record.ending)
    assert (ending["outcome"], ending["signal"]) == ("cancelled", signal.SIGKILL)
    assert "term" not in printed(record)


@pytest.mark.parametrize(("own_grace_s", "checkpoint_grace_s"), [(1, 600), (600, 3)])
def test_a_cancel_meanwhile_sends_sigterm_with_the_shorter_grace(
    node, own_grace_s, checkpoint_grace_s
):
    record = node.start(STUBBORN, grace_s=own_grace_s)
    wait_for_output(record, "ready")
    preempt(node, record, grace_s=checkpoint_grace_s)
    wait_for_output(record, "usr1")
    node.send(record, stop=True)
    assert until(record.ending)["signal"] == signal.SIGKILL
    assert printed(record).split().count("term") == 1


def test_a_checkpoint_stop_does_not_replace_a_cancel(node):
    record = node.start("true", stop=True)
    preempt(node, record)
    assert (record.asked_to_stop(), record.stop_with()) == (True, None)


def test_a_job_that_had_ended_keeps_its_outcome(node, tmp_path):
    node.restart(cleanup=f"touch {tmp_path}/ended; until [ -e {tmp_path}/go ]; do sleep .05; done")
    record = node.start("true")
    until((tmp_path / "ended").exists)
    preempt(node, record)
    (tmp_path / "go").touch()
    ending = until(record.ending)
    assert (ending["outcome"], ending.get("node_fault")) == ("succeeded", None)
