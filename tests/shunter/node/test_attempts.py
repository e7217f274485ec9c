"""Real supervisors and real scripts, with the test playing the server."""

import base64
import json
import math
import pwd
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from shunter.node.job_folder import PARENT
from shunter.node.processes import ProcessIdentity, boot_id
from shunter.node.record import Record
from tests.shunter.node.builders import as_root, printed
from tests.support.waiting import until


def pids(record, count):
    """The processes whose ids the script has printed, one to a line."""
    until(lambda: printed(record).count("\n") >= count)
    return [ProcessIdentity.of(int(line)) for line in printed(record).split()[:count]]


@pytest.mark.parametrize(
    ("script", "outcome", "exit_code", "signal_number", "output"),
    [
        ("echo out; echo err >&2", "succeeded", 0, None, "out\nerr\n"),
        ("echo a; echo b > /dev/stderr; exit 3", "failed", 3, None, "a\nb\n"),
        ("kill -SEGV $$", "failed", 139, 11, ""),
        ("kill 0", "failed", 143, 15, ""),
        ("[[ -n $BASH ]] && cat", "succeeded", 0, None, ""),
        ("yes | head -1", "succeeded", 0, None, "y\n"),
        (f"\n#!{sys.executable} -u\nprint('é')", "succeeded", 0, None, "é\n"),
        ("exec > >(sleep 0.1; cat); echo late", "succeeded", 0, None, "late\n"),
    ],
)
def test_the_ending_and_the_output_are_recorded(
    node, script, outcome, exit_code, signal_number, output
):
    ending, text = node.run(script)
    assert (ending["outcome"], ending["exit_code"], ending["signal"]) == (
        outcome,
        exit_code,
        signal_number,
    )
    assert text == output


def test_it_gets_its_folder_environment_and_gpus(node, tmp_path):
    env = {"A": "b c", "CUDA_VISIBLE_DEVICES": "0,1,2"}
    script = 'echo "$PWD $A [$CUDA_VISIBLE_DEVICES]"'
    _, text = node.run(script, workdir=str(tmp_path), env=env, gpus=[1, 2])
    assert text == f"{tmp_path} b c [GPU-b,6]\n"
    assert node.run(script)[1].endswith("[]\n")


def test_it_inherits_no_secret_python_path_or_open_file(node):
    _, text = node.run("env; cat /proc/$PPID/environ; echo; ls /proc/self/fd | xargs")
    assert "hush" not in text
    assert text.splitlines()[-1] == "0 1 2 3"  # The fourth is the folder that ls reads.
    assert node.run("echo ${PYTHONPATH-unset}")[1] == "unset\n"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"workdir": "/no/such"}, "working folder /no/such: No such file"),
        ({"script": "#!/no/python"}, "cannot run /no/python"),
        ({"may_use_own_account": False}, "may not run as the worker's own account"),
    ],
)
def test_a_job_that_cannot_start_says_why(node, fields, words):
    ending, _ = node.run(**{"script": "true"} | fields)
    assert (ending["outcome"], ending["exit_code"]) == ("failed", None)
    assert words in ending["detail"]


DAEMON = "(setsid env -i bash -c 'trap \"\" TERM; echo $$; exec sleep 600' &)\n"


def test_the_time_limit_ends_the_whole_tree_daemons_included(node):
    record = node.start(DAEMON + "sleep 600 & echo $!; wait", time_limit_s=2, grace_s=1)
    tree = pids(record, 2)
    assert until(record.ending)["outcome"] == "timeout"
    assert not any(process.is_alive() for process in tree)


def test_a_daemon_does_not_outlive_its_finished_script(node):
    record = node.start(DAEMON, grace_s=0)
    [daemon] = pids(record, 1)
    assert until(record.ending)["outcome"] == "succeeded"
    assert not daemon.is_alive()


def test_cancelling_gives_a_job_its_grace(node):
    record = node.start("trap 'sleep 0.3; echo saved; exit 5' TERM; echo $$; while :; do :; done")
    pids(record, 1)
    record.ask_to_stop()
    ending = until(record.ending)
    assert (ending["outcome"], ending["exit_code"]) == ("cancelled", 5)
    assert printed(record).endswith("saved\n")


def test_a_job_that_ignores_sigterm_is_killed(node):
    record = node.start("trap '' TERM; echo $$; sleep 600", grace_s=1)
    pids(record, 1)
    record.ask_to_stop()
    assert until(record.ending)["signal"] == signal.SIGKILL


def test_a_job_stopped_before_it_starts_never_runs(node):
    ending, text = node.run("echo ran", stop=True)
    assert (ending["outcome"], text) == ("cancelled", "")


def test_however_often_a_launch_arrives_the_command_runs_once(node, tmp_path):
    order = node.order(f"echo ran >> {tmp_path}/runs")
    record = Record.create(tmp_path, order["id"], order["spec"])
    for _ in range(10):
        node.launcher.launch(record, math.inf)
    until(record.ending)
    node.apply([order], [])
    node.apply([], node.attempts.report())
    node.apply([order], [])
    node.launcher.launch(record, math.inf)
    [again] = node.attempts.report()  # As a server needs that was restored from a backup.
    assert again["ending"]["outcome"] == "succeeded"
    node.apply([], [again])
    node.run("true")
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert not (tmp_path / "done" / record.id / "spec").exists()


def test_what_never_started_is_launched_from_its_record(node, tmp_path):
    order = node.order("echo late")
    record = Record.create(tmp_path, order["id"], order["spec"])
    node.apply([order | {"spec": None}], node.attempts.report())
    assert until(record.ending)["outcome"] == "succeeded"


def test_what_a_killed_worker_left_half_done_is_cleaned_up(node, tmp_path):
    half_made, half_archived = (Record.create(tmp_path, name, {"env": "hush"}) for name in "ab")
    (half_made.folder / "spec").rename(half_made.folder / ".draft-x")
    half_archived.end("succeeded")
    (half_archived.folder / "spec").unlink()
    assert node.attempts.report() == []
    assert list(tmp_path.glob("*/*")) == [tmp_path / "done" / "b"]


def test_a_launcher_that_was_killed_is_replaced(node):
    launcher = ProcessIdentity.of(int(node.run("cut -d' ' -f4 /proc/$PPID/stat")[1]))
    launcher.signal(signal.SIGKILL)
    until(lambda: not launcher.is_alive())
    assert node.run("echo again")[1] == "again\n"


def test_no_job_is_a_descendant_of_the_worker(node):
    [script] = pids(node.start("echo $$; sleep 600"), 1)
    assert psutil.Process() not in psutil.Process(script.pid).parents()


def test_an_attempt_that_the_server_does_not_want_is_stopped(node):
    record = node.start("echo $$; sleep 600")
    pids(record, 1)
    node.apply([], node.attempts.report())
    assert until(record.ending)["outcome"] == "cancelled"


def test_a_killed_supervisor_is_reported_and_its_processes_are_ended(node):
    record = node.start(
        "(setsid sleep 600 & echo $!); (env -i sleep 600 & echo $!); echo $$; sleep 600"
    )
    tree = pids(record, 3)
    record.supervisor().signal(signal.SIGKILL)
    until(lambda: not record.supervisor().is_alive())
    [report] = node.attempts.report()
    assert (report["ending"]["outcome"], "supervisor" in report["ending"]["detail"]) == (
        "lost",
        True,
    )
    until(lambda: not any(process.is_alive() for process in tree))
    assert not list(PARENT.glob(f"*{record.id}*"))


def test_a_record_that_a_power_cut_garbled_is_still_reported(node, tmp_path):
    record = Record.create(tmp_path, "old", node.order("true")["spec"])
    (record.folder / "started").write_text(json.dumps(ProcessIdentity(boot_id(), 1, -1)))
    (record.folder / "script").write_text("\0" * 40)
    assert node.attempts.report()[0]["ending"]["outcome"] == "lost"


def test_a_job_whose_gpus_are_gone_does_not_run_without_them(node):
    ending, text = node.run("echo ran", gpus=[3])
    assert ("no longer has its GPUs" in ending["detail"], text) == (True, "")


def test_a_node_that_cannot_write_a_record_says_why_and_tries_again(node, tmp_path):
    (tmp_path / "active").touch()
    order = node.order("true")
    node.apply([order], [])
    assert node.attempts.fault == "Not a directory"
    (tmp_path / "active").unlink()
    node.apply([order], [])
    assert node.attempts.fault == ""
    assert until(Record.active(tmp_path)[0].ending)["outcome"] == "succeeded"


@pytest.mark.parametrize("why", ["machine restarted", "supervisor was killed"])
def test_an_unrelated_process_with_the_supervisors_pid_is_left_alone(node, tmp_path, why):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated_process:
        now = ProcessIdentity.of(unrelated_process.pid)
        then = (
            now._replace(boot_id="old")
            if "machine" in why
            else ProcessIdentity(boot_id(), now.pid, 1)
        )
        record = Record.create(tmp_path, "old", node.order("true")["spec"])
        for name in ("started", "script"):
            (record.folder / name).write_text(json.dumps(then))
        record.ask_to_stop()
        assert why in node.attempts.report()[0]["ending"]["detail"]
    assert unrelated_process.returncode == 0


def test_long_output_is_sent_as_head_then_tail_and_the_ending_comes_last(node):
    record = node.start("seq 100000")
    until(record.ending)
    whole = record.output.read_bytes()
    [head] = node.attempts.report()
    assert (base64.b64decode(head["output"]), head["ending"]) == (whole[:5000], None)
    assert node.attempts.has_withheld_ending
    node.apply([{"id": record.id, "stop": False, "output_size": 5000, "spec": None}], [head])
    [tail] = node.attempts.report()
    assert (tail["output_offset"], base64.b64decode(tail["output"])) == (
        len(whole) - 5000,
        whole[-5000:],
    )
    assert tail["ending"]["outcome"] == "succeeded"


def test_a_flood_keeps_its_head_and_tail_and_the_server_gets_both(node):
    node.attempts.output_mb = 1
    record, whole = node.start("seq 1000000"), "".join(f"{n + 1}\n" for n in range(1_000_000))
    assert "only the start and end" in until(record.ending)["detail"]
    assert sum(file.stat().st_size for file in record.folder.iterdir()) < 1 << 20
    sent, report = "", {"ending": None}
    while not report["ending"]:
        [report] = node.attempts.report()
        sent += (text := base64.b64decode(report["output"]).decode())
        node.attempts.received[record.id] = report["output_offset"] + len(text)
    assert sent == whole[:5000] + whole[-5000:]
    assert node.attempts.received[record.id] == len(whole)


def test_a_node_that_cannot_record_a_killed_supervisor_still_reports(node, tmp_path, monkeypatch):
    record = Record.create(tmp_path, "old", node.order("true")["spec"])
    (record.folder / "started").write_text(json.dumps(ProcessIdentity(boot_id(), 1, -1)))
    with monkeypatch.context() as full:
        full.setattr("shunter.common.home.write_once", lambda *_: Path("/dev/full").write_text("x"))
        assert node.attempts.report()[0]["ending"] is None
    assert node.attempts.report()[0]["ending"]["outcome"] == "lost"


def test_a_job_waits_for_disk_space_for_its_script(node, tmp_path):
    record = Record.create(tmp_path, "a", node.order("echo ran")["spec"])
    full_at_first = f"""
import errno, pathlib, tempfile
from shunter.node import record, supervisor
def refuse_once(*args, real=tempfile.mkdtemp):
    tempfile.mkdtemp = real
    print("refused")
    raise OSError(errno.ENOSPC, "No space left on device")
tempfile.mkdtemp = refuse_once
supervisor.Supervisor(record.Record(pathlib.Path({str(record.folder)!r}))).run()
"""
    assert subprocess.check_output([sys.executable, "-c", full_at_first]) == b"refused\n"
    assert (record.ending()["outcome"], printed(record)) == ("succeeded", "ran\n")


def test_a_full_disk_loses_output_but_not_the_job(node, tmp_path):
    order = node.order("seq 100000")
    record = Record.create(tmp_path, order["id"], order["spec"])
    record.output.symlink_to("/dev/full")
    node.launcher.launch(record, math.inf)
    ending = until(record.ending)
    assert (ending["outcome"], "No space left" in ending["detail"]) == ("succeeded", True)


@as_root
def test_root_runs_a_job_as_the_mapped_account(node):
    account = pwd.getpwnam("daemon")
    script = f"id -u; id -G; echo $USER > /dev/stderr; ls {node.folder} 2>&1 | grep -c denied"
    _, text = node.run(script, account="daemon")
    assert text.split() == [str(account.pw_uid), str(account.pw_gid), "daemon", "1"]


@as_root
def test_root_drops_its_privileges_before_it_enters_the_working_folder(node):
    ending, _ = node.run("ls", account="daemon", workdir=str(node.folder))
    assert "closed to daemon" in ending["detail"]


@as_root
@pytest.mark.parametrize(
    ("account", "words"), [("root", "is root"), ("no-such", "no Unix account")]
)
def test_a_mapping_to_root_or_to_nothing_runs_nothing(node, account, words):
    ending, text = node.run("echo ran", account=account)
    assert (words in ending["detail"], text) == (True, "")


def files(output, **more):
    names = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "wren", "SLURM_JOB_USER": "daemon"}
    wanted = {"output": output, "error": "", "input": "", "append": False, "is_optional": False}
    return {"files": wanted | more, "env": names}


@as_root
def test_output_files_are_opened_with_the_rights_of_the_jobs_account(node):
    with tempfile.TemporaryDirectory(dir=PARENT) as name:
        (folder := Path(name)).chmod(0o777)
        (secret := folder / "secret").touch(0o600)
        secret.write_text("root's own")
        (folder / "link").symlink_to(secret)
        job = {"account": "daemon", "workdir": name, "umask": 0o027}

        ending, shown = node.run("echo hello", **job, **files("new/%x-%j.out"))
        made = (folder / "new/wren-7.out").stat()
        assert (ending["outcome"], shown, made.st_mode & 0o777) == ("succeeded", "hello\n", 0o640)
        assert made.st_uid == pwd.getpwnam("daemon").pw_uid
        for wanted in (files("link"), files("", input="link")):
            ending, shown = node.run("cat", **job, **wanted)
            assert ("Permission denied" in ending["detail"], shown) == (True, "")
        assert secret.read_text() == "root's own"


def test_a_script_runs_without_a_default_output_file_that_cannot_be_made(node):
    ending, shown = node.run("echo hello", **files("/dev/null/x.out", is_optional=True))
    assert ending["outcome"] == "succeeded"
    assert re.fullmatch("shunter: warning: cannot write /dev/null/x.out: .*\nhello\n", shown)
