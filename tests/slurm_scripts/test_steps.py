"""What a Slurm script gets that no comparison with Slurm can show."""

import os
import signal
import sys
from functools import partial

import psutil
import pytest

from shunter.node.record import Record
from tests.support.servers import program
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("slurm steps")
STUBBORN = """srun bash -c 'trap "" TERM; setsid sleep 600 & echo pids $$ $!; wait'"""


def pids_in(output):
    lines = (line.split()[1:] for line in output.splitlines() if line.startswith("pids"))
    return [psutil.Process(int(pid)) for line in lines for pid in line]


def supervisor_on(lab, node):
    [record] = Record.active(lab.service.home / "nodes/main" / node)
    return psutil.Process(record.supervisor().pid)


def tasks_by_step(lab, job):
    return {each["step"]: each["tasks"] for each in lab.client.profile(job)["steps"]}


def peak_megabytes_by_step(lab, job):
    steps = lab.client.profile(job)["steps"]
    return {each["step"]: (each["peak_memory_kib"] or 0) >> 10 for each in steps}


def has_reached(lab, job, step, megabytes):
    return peak_megabytes_by_step(lab, job).get(step, 0) > megabytes


def test_a_cancel_leaves_no_process_of_any_step_on_any_node(lab, work):
    job = lab.sbatch(f"{STUBBORN} & {STUBBORN.replace('srun', 'srun --overlap')}", "-N2", cwd=work)
    lab.wait_for_output(job, "pids", times=4)
    supervisors = [supervisor_on(lab, node) for node in ("node1", "node2")]
    processes = [each for parent in supervisors for each in parent.children(recursive=True)]
    assert set(pids_in(lab.output(job))) < set(processes)

    lab.run("scancel", job)
    assert lab.wait(job)["state"] == "cancelled"
    assert [each for each in processes if each.is_running()] == []
    assert f"*** JOB {job} CANCELLED AT" in (work / f"slurm-{job}.out").read_text()


def test_each_task_gets_one_sigterm_and_time_to_save(lab, work):
    task = "import signal, time; signal.signal(15, lambda *_: print('told')); print('ready')\n"
    (work / "task.py").write_text(task + "signal.pause(); time.sleep(1); print('saved')")
    job = lab.sbatch("srun python3 task.py", "-N2", cwd=work)
    lab.wait_for_output(job, "ready", times=2)
    lab.client.cancel(job)
    lab.wait(job)
    assert [lab.output(job).count(word) for word in ("told", "saved")] == [2, 2]


def test_killing_srun_kills_its_tasks_and_frees_their_cpus(lab, work):
    script = (
        f"{STUBBORN} & until [ -e go ]; do sleep .1; done; kill -9 $!; srun echo next; sleep 600"
    )
    job = lab.sbatch(script, "-N2", cwd=work)
    lab.wait_for_output(job, "pids", times=2)
    tasks = pids_in(lab.output(job))
    (work / "go").touch()
    lab.wait_for_output(job, "next", times=2)
    until(lambda: not any(each.is_running() for each in tasks), "the tasks to die")


def test_a_step_left_in_the_background_ends_with_the_script(lab, work):
    job = lab.sbatch(
        "srun sh -c 'touch $SLURM_PROCID; sleep 600' & until [ -e 1 ]; do sleep .1; done",
        "-N2",
        cwd=work,
    )
    assert lab.wait(job)["state"] == "succeeded"
    assert [each["cause"] for each in lab.client.attempts(job)] == ["exited", "script_ended"]


def test_what_a_steps_tasks_leave_behind_ends_with_them(lab, work):
    job = lab.sbatch(
        "! kill -0 $(srun sh -c 'setsid sleep 600 >/dev/null 2>&1 & echo $!')", cwd=work
    )
    assert lab.wait(job)["state"] == "succeeded"
    assert "No such process" in lab.output(job)


def test_each_task_reads_the_input_file_that_its_pattern_names(lab, work):
    """Slurm 22.05 may hang on this, so it is not among the scripts that are compared."""
    job = lab.sbatch("echo zero > in-0; echo one > in-1; srun -l -i in-%t cat", "-N2", cwd=work)
    lab.wait(job)
    assert sorted(lab.output(job).splitlines()) == ["0: zero", "1: one"]


def test_a_step_waits_for_cpus_unless_it_may_overlap(lab, work):
    script = """
        srun sh -c 'touch first; until [ -e second ]; do sleep .1; done' &
        until [ -e first ]; do sleep .1; done
        srun --immediate true || srun --overlap touch second
        srun echo third
    """
    job = lab.sbatch(script, cwd=work)
    assert lab.wait(job)["state"] == "succeeded"
    assert "error: Unable to create step" in lab.output(job)
    assert lab.output(job).endswith("third\n")


@pytest.mark.parametrize(
    ("path", "words"), [("{without}", "task\n"), ("/usr/bin", "This job runs in Shunter")]
)
def test_a_script_that_sets_path_anew_never_reaches_a_real_slurm(lab, work, path, words):
    program("srun")
    job = lab.sbatch(
        f"PATH={path.format(without=lab.path_without_slurm)}; srun echo task", cwd=work
    )
    lab.wait(job)
    assert words in lab.output(job)


def test_a_job_whose_other_node_loses_its_part_does_not_succeed(lab, work):
    job = lab.sbatch("srun sh -c 'echo ready; sleep 600'; sleep 600", "-N2", cwd=work)
    lab.wait_for_output(job, "ready", times=2)
    supervisor_on(lab, "node2").send_signal(signal.SIGKILL)
    assert lab.wait(job)["state"] == "lost"


def test_steps_go_on_and_new_ones_start_while_the_server_is_down(lab, work):
    waits = "sh -c 'touch $SLURM_PROCID; until [ -e go ]; do sleep .1; done; echo first'"
    job = lab.sbatch(f"srun {waits}; srun echo second; touch done", "-N2", cwd=work)
    until(lambda: (work / "0").exists() and (work / "1").exists())
    lab.service.kill()
    try:
        (work / "go").touch()
        until((work / "done").exists)
    finally:
        lab.service.start()
    assert lab.wait(job)["state"] == "succeeded"
    assert lab.output(job) == "first\nfirst\nsecond\nsecond\n"


def test_steps_are_profiled_by_task_and_the_script_only_where_it_runs(lab, work):
    (work / "hold.py").write_text(
        "import os, sys, time\n"
        "held = b'x' * (60 << 20)\n"
        "while not os.path.exists(sys.argv[1]):\n"
        "    time.sleep(0.1)\n"
    )
    script = "srun python3 hold.py 0; shunter step -n2 -w node2 python3 hold.py 1"
    job = lab.sbatch(script, "-N2", "-n4", cwd=work)
    lab.service.wait_for(job, "running")
    for step, tasks in {"0": 4, "1": 2}.items():
        until(partial(has_reached, lab, job, step, 60 * tasks), f"step {step}'s memory")
        (work / step).touch()
    assert lab.wait(job)["state"] == "succeeded", lab.output(job)

    assert list(tasks_by_step(lab, job).items()) == [("batch", 1), ("0", 4), ("1", 2)]
    peaks = peak_megabytes_by_step(lab, job)
    assert [peaks["batch"] < 30, peaks["0"] < 300, peaks["1"] < 150] == [True] * 3, peaks


def test_a_runner_that_is_slow_to_start_is_not_profiled_as_a_script(lab, work):
    (work / "dawdle.py").write_text(
        "import time\n"
        "from shunter.steps.launching import ThisJob\n"
        "job = ThisJob.find()\n"
        "job.wait_for_peers('test')\n"
        "runners = job.reach({'node2': {}})\n"
        "time.sleep(2.5)\n"
    )
    job = lab.sbatch(f"{sys.executable} dawdle.py; srun -N1 -n1 -w node2 true", "-N2", cwd=work)
    assert lab.wait(job)["state"] == "succeeded", lab.output(job)
    until(lambda: tasks_by_step(lab, job).keys() == {"batch", "0"}, "both nodes' samples")
    assert tasks_by_step(lab, job) == {"batch": 1, "0": 1}


def test_the_memory_limit_holds_on_a_node_that_runs_only_steps(lab, work):
    greedy = "python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(600)'"
    job = lab.sbatch(f"srun -N1 -n1 -w node2 {greedy}; true", "-N2", "--mem=100M", cwd=work)
    assert lab.wait(job)["state"] == "out_of_memory"


def test_shunter_step_reaches_every_node_of_a_job_that_runs_once(lab, work):
    script = (
        "shunter step -l -n2 sh -c 'echo $SHUNTER_NODE $SHUNTER_TASK_ID $SHUNTER_LOCAL_TASK_ID'"
    )
    printed = lab.run("shunter", "submit", "--wait", "-N2", "--launch=once", script, cwd=work)
    assert sorted(printed.splitlines()) == [f"{n}: node{n // 2 + 1} {n} {n % 2}" for n in range(4)]


@pytest.mark.parametrize(
    ("options", "times", "says_so"), [([], 2, True), (["--launch=once"], 1, False)]
)
def test_submit_runs_a_script_that_reaches_no_other_node_on_each(
    lab, work, options, times, says_so
):
    (work / "job.sh").write_text("#!/bin/bash\n#SBATCH -N2\n# srun\necho body\n")
    done = lab.call("shunter", "submit", "--wait", *options, "job.sh", cwd=work)
    assert (done.stdout.count("body"), "runs on each node" in done.stderr) == (times, says_so)


def test_where_the_script_runs_on_each_node_srun_starts_each_task_once(lab, work):
    (work / "job.sh").write_text("#SBATCH -N2 -n4\nsrun printenv SLURM_PROCID\n")
    printed = lab.run("shunter", "submit", "--wait", "--launch=each_node", "job.sh", cwd=work)
    assert sorted(line for line in printed.splitlines() if "==>" not in line) == list("0123")


@pytest.mark.parametrize(
    ("option", "script"),
    [
        ("B:USR1@57", "trap 'echo saved; kill $!; exit' USR1; sleep 600 & wait"),
        (
            "USR1@50",
            """srun -N1 -n1 -r1 bash -c 'trap "echo saved; exit" USR1; sleep 600 & wait'""",
        ),
    ],
)
def test_a_signal_warns_of_the_time_limit(lab, work, option, script):
    job = lab.sbatch(script, "-N2", "--time=1", f"--signal={option}", cwd=work)
    lab.wait(job)
    assert lab.output(job).startswith("saved\n")


def test_pythons_lines_are_there_after_the_time_limit(lab, work):
    program = "print('epoch 0'); import time; time.sleep(600)"
    done = lab.call("shunter", "submit", "--wait", "--time=2s", "python3", "-c", program, cwd=work)
    assert (done.returncode, done.stdout) == (124, "epoch 0\n")


def test_a_plain_command_gets_the_submitters_umask_and_limits(lab, work):
    submit = "shunter submit --wait 'umask; ulimit -s; ulimit -n'"
    printed = lab.run(
        "bash", "-c", f"umask 077; ulimit -Ss 65536; ulimit -n 512; {submit}", cwd=work
    )
    assert printed.split() == ["0077", "65536", "512"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("srun --mpi=pmix true", "mpirun"),
        ("srun --multi-prog x", "'--multi-prog'"),
        ("srun -m plane=2 true", "--distribution"),
        ("srun -o /dev/null/x true", "/dev/null/x"),
        ("srun -o /dev/null/%t true", "/dev/null"),
        ("squeue --federation", "'--federation'"),
        ("squeue -o %z", "%z"),
        ("sacct -o ConsumedEnergy", "ConsumedEnergy"),
        ("scontrol suspend 1", "`suspend 1`"),
        ("scancel $SLURM_JOB_ID.0", "single step"),
        ("sbatch -p gpu --wrap true", "only its own pool"),
    ],
)
def test_what_cannot_be_done_is_an_error_that_names_it(lab, work, call, words):
    job = lab.sbatch(call, cwd=work)
    assert lab.wait(job)["state"] == "failed"
    assert words in lab.output(job)
    assert "Traceback" not in lab.output(job)


def test_a_job_fails_with_the_cause_if_its_output_file_cannot_be_written(lab, work):
    ended = lab.wait(lab.sbatch("touch ran", "-o", "/dev/null/x.out", cwd=work))
    assert (ended["cause"], (work / "ran").exists()) == ("start_failed", False)
    assert "cannot write /dev/null/x.out" in ended["detail"]


def test_sacct_tells_how_jobs_ended(lab, work):
    job = lab.sbatch(
        "sleep 1; exit $SLURM_ARRAY_TASK_ID", "-a0,3", "-J", "a-long-job-name", cwd=work
    )
    lab.wait(job), lab.wait(job + 1)
    assert lab.run("sacct", "-j", f"{job}_3").splitlines() == [
        "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode ",
        "------------ ---------- ---------- ---------- ---------- ---------- -------- ",
        f"{job}_3      a-long-jo+       main                     1     FAILED      3:0 ",
        f"{job}_3.bat+      batch                                1     FAILED      3:0 ",
    ]
    found = lab.run("sacct", "-XnP", "--name=a-long-job-name", "-Snow-1hour", "-ojobidraw,state")
    assert found == f"{job}|COMPLETED\n{job + 1}|FAILED\n"
    assert lab.run("sbatch", "--wait", "--wrap", "exit 4", cwd=work, status=4)


def test_scontrol_holds_changes_explains_and_releases(lab, work):
    job = lab.sbatch("true", "--begin=now+1hour", cwd=work)
    lab.run("scontrol", "hold", job)
    lab.run("scontrol", "update", f"JobId={job}", "TimeLimit=2:00:00", "StartTime=now")
    shown = lab.run("scontrol", "show", "job", job)
    assert all(each in shown for each in ("JobHeldUser", "TimeLimit=02:00:00", "Release it."))
    lab.run("scontrol", "release", job)
    assert lab.wait(job)["state"] == "succeeded"


def test_shims_replace_only_their_own_files(lab, work):
    lab.run("shunter", "shims", work / "new/bin")
    lab.run("shunter", "shims", work / "new/bin")
    assert os.access(work / "new/bin/sinfo", os.X_OK)
    (work / "srun").write_text("real")
    assert "has another srun" in lab.call("shunter", "shims", work).stderr
    assert [(work / "srun").read_text(), (work / "sbatch").exists()] == ["real", False]
