"""Real jobs that are pinned, and cgroups in a made-up folder. `drills.cgroups` tries real ones."""

import os
import signal
from contextlib import ExitStack

import pytest

from shunter.node import confinement, cpu_layout, cpu_locks
from shunter.node.cgroups import Cgroup
from shunter.node.confinement import JobConfinement
from shunter.node.record import Record
from shunter.node.settings import NodeSettings
from tests.shunter.node.builders import (
    LocalNode,
    as_root,
    printed,
    python,
    wait_for_output,
    with_steps,
)
from tests.support.servers import program
from tests.support.waiting import until

ALL = sorted(os.sched_getaffinity(0))
SHOW = python("print(*sorted(os.sched_getaffinity(0)), flush=True)")
HOLD = f"{SHOW}; sleep 600"
FOUR_BUSY_THREADS = python("""
    import hashlib, threading
    def hash_without_the_gil():
        while time.process_time() < 0.6:
            hashlib.sha256(bytes(1 << 20))
        cpus.update(os.sched_getaffinity(0))
    cpus, began, before = set(), time.monotonic(), time.process_time()
    threads = [threading.Thread(target=hash_without_the_gil) for _ in range(4)]
    [each.start() for each in threads], [each.join() for each in threads]
    print(len(cpus), (time.process_time() - before) / (time.monotonic() - began))
""")
needs_two_cpus = pytest.mark.skipif(len(ALL) < 2, reason="there is only one CPU")


def cpus_in(text):
    return sorted(map(int, text.split()))


def hold(node, count):
    wait_for_output(record := node.start(HOLD, confine_to_cpus=count), "\n")
    return record


@needs_two_cpus
def test_four_busy_threads_of_a_job_of_one_cpu_use_one_core(node):
    cpus, cores_used = node.run(FOUR_BUSY_THREADS, confine_to_cpus=1)[1].split()
    assert (cpus, float(cores_used) < 1.05) == ("1", True)


@needs_two_cpus
def test_jobs_get_different_cpus_across_restarts_and_workers(node, tmp_path):
    first = hold(node, 1)
    assert cpus_in(printed(first)) == cpus_in((first.folder / "cpus").read_text())
    others = sorted(set(ALL) - set(cpus_in(printed(first))))
    node.launcher.close()
    (tmp_path / "neighbour").mkdir()
    for worker in (LocalNode(tmp_path), LocalNode(tmp_path / "neighbour")):
        worker.restart(cpu_lock_dir=str(tmp_path))
        assert cpus_in(worker.run(SHOW, confine_to_cpus=len(others))[1]) == others
        worker.launcher.close()


@needs_two_cpus
def test_a_reused_supervisor_keeps_neither_the_pin_nor_the_lock(node):
    script, parents = "echo $PPID $(nproc)", set()

    def run_both_kinds():
        (parent, pinned), (next_parent, free) = (
            node.run(script, **fields)[1].split() for fields in ({"confine_to_cpus": 1}, {})
        )
        assert (int(pinned), int(free)) == (1, len(ALL))
        with cpu_locks.reserved(str(node.folder), cpu_layout.own(), len(ALL)) as cpus:
            assert cpus == ALL
        parents.add(parent)
        return next_parent in parents

    until(run_both_kinds)


@needs_two_cpus
def test_steps_are_pinned_with_their_job(node):
    script = f"{SHOW}; srun {SHOW}; shunter step -- {SHOW}"
    first, *others = cpus_in(node.run(script, confine_to_cpus=1, **with_steps(1))[1])
    assert others == [first, first]


@needs_two_cpus
def test_open_mpi_leaves_its_ranks_on_the_jobs_cpus(node):
    hold(node, 1)  # The first core, to which it would bind them.
    script = f"{SHOW}; {program('mpirun')} --allow-run-as-root -np 1 {SHOW}"
    of_script, of_rank = node.run(script, confine_to_cpus=1)[1].splitlines()
    assert of_rank == of_script


def test_a_job_that_finds_too_few_free_cpus_runs_on_all(node):
    hold(node, len(ALL))
    ending, text = node.run(SHOW, confine_to_cpus=1)
    assert (ending["outcome"], ending["detail"], cpus_in(text)) == ("succeeded", "", ALL)


@pytest.mark.parametrize(("cpu_s", "is_noted"), [(100, False), (250, True)])
def test_an_unpinned_job_is_noted_only_if_it_took_more_than_it_asked_for(tmp_path, cpu_s, is_noted):
    settings = NodeSettings(cpu_lock_dir=str(tmp_path))
    with ExitStack() as stack:
        stack.enter_context(cpu_locks.reserved(str(tmp_path), cpu_layout.own(), len(ALL)))
        job = stack.enter_context(
            JobConfinement(Record(tmp_path), {"confine_to_cpus": 1}, settings)
        )
        job.started_at, job.cpu_s_before = job.started_at - 100, job.cpu_s_before - cpu_s
        assert ("it used 2.5 CPUs and asked for 1" in job.warning()) == is_noted


def test_a_node_that_declares_more_cpus_than_it_has_pins_nothing(node):
    kinds = [confinement.kind(confinement.usable(NodeSettings(), len(ALL) + n)) for n in (0, 1)]
    assert kinds == ["affinity", "none"]
    node.restart(pins=False)
    assert cpus_in(node.run(SHOW, confine_to_cpus=1)[1]) == ALL


@pytest.fixture
def delegated(tmp_path):
    (folder := tmp_path / "cgroup").mkdir()
    files = {"type": "domain", "controllers": "cpuset cpu io memory pids", "procs": ""}
    for name, text in files.items():
        (folder / f"cgroup.{name}").write_text(text + "\n")
    return folder


@pytest.fixture
def cgroup_node(node, delegated):
    assert confinement.kind(confinement.usable(NodeSettings(cgroup=str(delegated)), 1)) == "cgroup"
    node.restart(cgroup=str(delegated))
    return node


def cgroup_of(record, delegated):
    return Cgroup.of_attempt(str(delegated), 1, record.id).path


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("cgroup.type", None, "not a cgroup below the root"),
        ("cgroup.controllers", "cpu pids", "lacks these controllers: memory"),
        ("cgroup.procs", "7\n", "has processes of its own"),
    ],
)
def test_an_unfit_cgroup_is_left_alone_and_the_log_says_why(delegated, caplog, name, text, words):
    (delegated / name).write_text(text) if text else (delegated / name).unlink()
    assert (
        confinement.kind(confinement.usable(NodeSettings(cgroup=str(delegated)), 1)) == "affinity"
    )
    assert words in caplog.text
    assert not (delegated / "cgroup.subtree_control").exists()


def test_a_confined_job_enters_a_cgroup_with_its_limits(cgroup_node, delegated):
    record = cgroup_node.start(f"echo $$; {SHOW}", confine_to_cpus=1, memory_mb=100)
    until(record.ending)
    pid, cpu = printed(record).split()
    assert {each.name: each.read_text() for each in cgroup_of(record, delegated).iterdir()} == {
        "cgroup.procs": pid,
        "cpu.max": "100000 100000",
        "cpuset.cpus": cpu,
        "memory.max": str(100 << 20),
        "memory.swap.max": "0",
        "memory.oom.group": "1",
        "pids.max": "4096",
        "cgroup.kill": "1",
    }


def test_a_job_that_is_not_confined_gets_no_cgroup(cgroup_node, delegated):
    cgroup_node.run("true", memory_mb=100)
    assert not list(delegated.glob("job-*"))


@as_root
def test_a_job_in_a_cgroup_has_its_own_account_and_folder(cgroup_node):
    job = {"confine_to_cpus": 1, "account": "daemon", "workdir": "/usr"}
    assert cgroup_node.run("id -un; id -Gn; pwd", **job)[1].split() == ["daemon", "daemon", "/usr"]


def test_the_memory_of_srun_and_its_runner_is_added_to_the_limit(cgroup_node, delegated):
    fields = {"confine_to_cpus": 1, "memory_mb": 100} | with_steps(1)
    wait_for_output(record := cgroup_node.start("srun sh -c 'echo; sleep 600'", **fields), "\n")
    file = cgroup_of(record, delegated) / "memory.max"
    until(lambda: file.read_text() == str(100 + 2 * confinement.HELPER_MB << 20))


@pytest.mark.parametrize(
    ("events", "outcome", "words"),
    [
        ("oom 1\noom_kill 1", "out_of_memory", "at its limit of 100 MB"),
        ("oom 0\noom_kill 1", "out_of_memory", "the node ran out of memory"),
        ("max 9\noom 0\noom_kill 0", "failed", ""),
    ],
)
def test_the_kernel_says_whether_a_kill_was_for_memory(
    cgroup_node, delegated, events, outcome, words
):
    script = f"cd {delegated}/job-*; echo '{events}' > draft; mv draft memory.events; kill -9 $$"
    ending, _ = cgroup_node.run(script, confine_to_cpus=1, memory_mb=100)
    assert (ending["outcome"], words in ending["detail"]) == (outcome, True)


def test_a_job_whose_cgroup_cannot_be_made_runs_and_says_so(node, tmp_path):
    node.restart(cgroup=str(tmp_path / "gone"))
    ending, text = node.run(SHOW, confine_to_cpus=1)
    assert (ending["outcome"], len(cpus_in(text))) == ("succeeded", 1)
    assert ending["detail"].startswith("it had no cgroup: ")


def test_the_cgroup_of_a_killed_supervisor_is_emptied(cgroup_node, delegated):
    record = hold(cgroup_node, 1)
    record.supervisor().signal(signal.SIGKILL)
    assert until(lambda: cgroup_node.attempts.report()[0]["ending"])["outcome"] == "lost"
    assert (cgroup_of(record, delegated) / "cgroup.kill").read_text() == "1"
