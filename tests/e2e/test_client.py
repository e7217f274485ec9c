"""The client commands and `shunter.Client`, against a running service."""

import itertools
import json
import os
import pty
import re
import signal
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from shunter import Client
from shunter.errors import Refused, Unreachable
from shunter.node.processes import ProcessIdentity
from tests.e2e.conftest import service_on
from tests.shunter.relay import relay_to
from tests.support.service import SHUNTER, clean_environment, free_port
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("client")
POOL_NUMBERS = itertools.count()
# This command's child ignores SIGTERM, and is in a session of its own.
IGNORES_SIGTERM = "setsid bash -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with service_on("embedded", tmp_path_factory.mktemp("client")) as service:
        yield service


@pytest.fixture
def api(service):
    return Client(service.url, (service.home / "token").read_text())


class Shell:
    """A user in a folder, on the machine that runs the service."""

    def __init__(self, service, folder):
        self.folder, self.started = folder, []
        self.variables = clean_environment() | {"SHUNTER_HOME": str(service.home)}

    def start(self, *words, **variables):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command, env = [*SHUNTER, *map(str, words)], self.variables | variables
        self.started.append(subprocess.Popen(command, env=env, cwd=self.folder, text=True, **pipes))
        return self.started[-1]

    def run(self, *words, status=0, typed="", **variables):
        process = self.start(*words, **variables)
        out, err = process.communicate(typed, timeout=60)
        assert (process.returncode, "Traceback" in err) == (status, False), out + err
        return out, err

    def json(self, command, *words, **more):
        return json.loads(self.run(command, "--json", *words, **more)[0])

    def on_a_terminal(self, *words, press_on="", **variables):
        """Runs a command on a terminal, and presses Ctrl-C once `press_on` has appeared."""
        ours, theirs = pty.openpty()
        process = subprocess.Popen(
            [*SHUNTER, *map(str, words)],
            env=self.variables | {"TERM": "xterm", "NO_COLOR": ""} | variables,
            preexec_fn=lambda: os.login_tty(theirs),
        )
        self.started.append(process)
        os.close(theirs)
        shown = ""
        with suppress(OSError), os.fdopen(ours, "r+b", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece.decode(errors="replace")
                if press_on and press_on in shown:
                    terminal.write(b"\x03")
                    press_on = ""
        return shown, process.wait(60)

    def kill_all(self):
        for process in self.started:
            process.kill()


@pytest.fixture
def shell(service, tmp_path):
    shell = Shell(service, tmp_path)
    # Or a test that reads from a command which hangs would hang too.
    (guard := threading.Timer(90, shell.kill_all)).start()
    yield shell
    guard.cancel()
    shell.kill_all()


@pytest.fixture
def relay(service, shell, api):
    with relay_to(service.url) as relay:
        shell.variables |= {"SHUNTER_URL": relay.url, "SHUNTER_TOKEN": api.address.token}
        yield relay


@pytest.fixture
def rigs(service):
    """A lease pool of the test's own, with two nodes of 4 CPUs and 2 GPUs."""
    name = f"rigs{next(POOL_NUMBERS)}"
    service.post("pools/", {"name": name, "executor": "lease"})
    service.post("nodes/", {"pool": name, "name": "rig[01-02]", "cpus": 4, "gpus": 2})
    return name


def fill_pool(service, api, pool, **fields):
    job = api.submit(pool=pool, nodes=2, cpus=4, **fields)
    return service.wait_for(job["id"], "running")["id"]


def newest(api, pool):
    return next(api.jobs(pool=pool))


def read_until(stream, words):
    assert any(words in line for line in stream), f"it never said {words!r}"


def test_a_script_runs_in_the_callers_environment_and_its_status_comes_back(shell, api):
    script = "#!/bin/bash\n#SBATCH -J fit --mem=1G -t 1-12:00:00 -o x --nice\n"
    script += "pwd; echo $1; env; exit 3\n"
    (shell.folder / "job.sh").write_text(script, encoding="utf-16", newline="\r\n")
    secret = {"SHUNTER_TOKEN": api.address.token, "CONDA_PREFIX": "/conda"}
    out, err = shell.run("submit", "--wait", "-t", "1h30m", "job.sh", "a b", status=3, **secret)

    assert out.startswith(f"{shell.folder}\na b\n")
    assert "CONDA_PREFIX=/conda\n" in out
    assert not [each for each in (api.address.token, "DJANGO_SETTINGS") if each in out]
    assert "job.sh:2: Ignored --nice" in err
    assert (shell.folder / "x").read_text() == out
    assert "failed with exit code 3" in err
    job = newest(api, "default")
    assert (job["name"], job["memory_mb"], job["time_limit_s"]) == ("fit", 1024, 5400)
    assert shell.run("logs", job["id"])[0] == shell.json("logs", job["id"])["output"] == out

    until(lambda: api.profile(job["id"])["steps"], "its samples")
    shown = shell.run("profile", job["id"])[0]
    assert "of 1 CPU, on average" in shown
    assert "\nbatch  1 " in shown


def test_usage_counts_a_job_in_a_table_in_csv_and_by_local_days(shell):
    shell.run("submit", "--wait", "true")
    assert shell.run("usage", "--since", "1h")[0].split()[:2] == ["USER", "GPU-HOURS"]
    heading, row, *_ = shell.run("usage", "--by", "pool", "--csv")[0].splitlines()
    assert (heading[:14], row[:8]) == ("pool,cpu_hours", "default,")
    report = shell.json("usage", "--by", "day", TZ="Asia/Kolkata")
    assert (report["since"][-10:], report["total"]["starts"] > 0) == ("T18:30:00Z", True)
    assert "--since: Write a date" in shell.run("usage", "--since", "2030-13-01", status=1)[1]


def test_an_array_has_one_handle_for_waiting_releasing_and_cancelling(shell, api):
    array = shell.run("submit", "--hold", "--array", "0-1", typed="true")[0].strip()
    last = shell.json("submit", "--after", array, "true")
    members = [job["id"] for job in shell.json("queue", "--array", array)]
    assert (len(members), last["after"]) == (2, members)
    assert [job["held"] for job in shell.json("release", array)] == [False, False]
    assert api.wait(last["id"], 60)["state"] == "succeeded"

    held = api.submit(pool="default", command="true", array=3, held=True)
    assert shell.json("cancel", f"a{held['array_id']}")[0]["states"] == {"cancelled": 3}


def test_waiting_streams_each_try_of_each_job_and_keeps_json_apart(shell):
    command = "echo $SHUNTER_ARRAY_INDEX/$SHUNTER_TRY; exit $((SHUNTER_ARRAY_INDEX * 5))"
    options = ["--wait", "--json", "--array=0,1", "--retries=1"]
    out, err = shell.run("submit", *options, command, status=5)
    assert [job["state"] for job in json.loads(out)] == ["succeeded", "failed"]
    assert [line for line in err.splitlines() if "/" in line] == ["0/1", "1/1", "1/2"]
    assert "==> try 2 on " in err


def test_following_loses_and_repeats_nothing_over_an_outage(shell, api, relay):
    command = "echo one; until [ -e go ]; do sleep 0.05; done; echo two"
    job = api.submit(pool="default", command=command, workdir=str(shell.folder))
    follower = shell.start("logs", "-f", job["id"])
    assert follower.stdout.readline() == "one\n"
    relay.fault = 502
    read_until(follower.stderr, "Trying again")
    (shell.folder / "go").touch()
    relay.fault = None
    assert (follower.stdout.read(), follower.wait(60)) == ("two\n", 0)


def test_a_submission_whose_response_is_lost_makes_one_job(shell, api, relay):
    relay.fault = "lose"
    job_id = int(shell.run("submit", "--hold", "--name=only-once", "true")[0])
    assert relay.failed == ["/api/v1/jobs/"]
    assert [job["id"] for job in api.jobs(q="only-once")] == [job_id]


def test_a_dry_run_forecasts_and_submits_nothing(shell, api):
    before = api.count()
    out = shell.run("submit", "--dry-run", "--cpus=3", "--mem=2G", "true")[0]
    assert "3 CPUs, 2 GB" in out
    assert "can never fit" in out
    assert "\n  --cpus 2\n" in out
    assert shell.json("submit", "--dry-run", "true")["expected_start"]
    assert api.count() == before


def test_why_draws_the_chain_and_its_suggestion_can_be_run(service, shell, api, rigs):
    runs = api.submit(pool=rigs, name="[red]R", nodes=2, cpus=3, time_limit_s=600)["id"]
    service.wait_for(runs, "running")
    high, middle, low = (
        api.submit(pool=rigs, name="w\u202e", priority=n, nodes=2, cpus=4, time_limit_s=1200)["id"]
        for n in (9, 5, 0)
    )
    until(lambda: (api.job(low)["reason"] or {}).get("blocked_by") == [middle], "the chain")

    lines = shell.run("why", low)[0].splitlines()
    assert "number 3 in line" in lines[0]
    branches = [f"└─ {middle} ", f"   └─ {high} ", f"      └─ {runs} "]
    assert all(map(str.startswith, lines[3:6], branches)), lines
    assert "[red]R" in lines[5]
    assert "expected to start in 50 min" in lines[7]
    assert shell.json("why", middle)["blockers"][0]["blockers"][0]["job"]["id"] == runs

    plain = shell.run("queue", "--pool", rigs)[0]
    assert [int(row.split()[0]) for row in plain.splitlines()[1:]] == [runs, high, middle, low]
    assert ("w\\u202e" in plain, "\x1b" in plain) == (True, False)
    assert "\x1b[33mqueued" in shell.on_a_terminal("queue", "--pool", rigs)[0]
    assert "2 more" in shell.run("queue", "--pool", rigs, "--limit=1")[1]

    [suggested] = [line for line in shell.run("why", high)[0].splitlines() if "--cpus 1" in line]
    shell.run(*suggested.split()[1:])
    service.wait_for(high, "running")


def test_holding_several_jobs_goes_on_after_one_is_refused(service, shell, api, rigs):
    runs, waits = fill_pool(service, api, rigs), api.submit(pool=rigs)["id"]
    out, err = shell.run("hold", runs, 10**9, waits, status=1)
    assert (out, len(err.splitlines())) == (f"Job {waits} is on hold.\n", 2)
    assert f"There is no job {10**9}." in err
    assert api.job(waits)["held"]


@pytest.mark.parametrize(
    ("words", "variables", "status", "cause"),
    [
        (["queue"], {"SHUNTER_TOKEN": "wrong"}, 1, "does not accept the token in SHUNTER_TOKEN"),
        (["submit", "--time=20000d", "true"], {}, 1, "--time: Ensure"),
        (["submit", "--mem=lots", "true"], {}, 2, "--mem: 'lots' is not a size"),
        (["submit", "-p", "\x1b[2J", "true"], {}, 1, "no pool \\x1b[2J. --pool takes default"),
        (["lease", "-p", "default", "true"], {}, 1, "Use `shunter submit`"),
        (["lease", "no-such-program"], {}, 127, "Cannot run no-such-program"),
    ],
)
def test_an_error_is_one_line(shell, words, variables, status, cause):
    out, err = shell.run(*words, status=status, **variables)
    assert (out, err.count("\n"), cause in err) == ("", 1, True), err


def test_a_dead_server_is_one_line_and_no_django_is_loaded(shell):
    url = f"http://127.0.0.1:{free_port()}"
    dead = {"SHUNTER_URL": url, "SHUNTER_TOKEN": "x", "PYTHONPROFILEIMPORTTIME": "1"}
    *imports, last = shell.run("submit", "true", status=1, **dead)[1].splitlines()
    assert last == f"shunter: Cannot reach {url}: Connection refused."
    assert all(line.startswith("import time") for line in imports)
    loaded = shell.run("--help", PYTHONPROFILEIMPORTTIME="1")[1]  # This loads every command.
    assert ("shunter.cli.leasing" in loaded, "django" in loaded) == (True, False)


def test_completion_offers_the_servers_pools(shell):
    asked = {"_SHUNTER_COMPLETE": "complete_bash", "COMP_CWORD": "3"}
    assert shell.run(COMP_WORDS="shunter submit -p def", **asked)[0].split() == ["default"]


def test_the_client_pages_refuses_by_field_and_follows_no_redirect(api, relay, rigs, monkeypatch):
    monkeypatch.setattr("shunter.client.PAGE_SIZE", 2)
    first = api.submit(pool=rigs, array=5, held=True, key="once")
    assert api.submit(pool=rigs, array=5, held=True, key="once")["id"] == first["id"]
    assert [job["array_index"] for job in api.jobs(pool=rigs, sort="id")] == [0, 1, 2, 3, 4]
    monkeypatch.setattr("shunter.client.PAGE_SIZE", 5000)
    assert len(list(api.jobs(pool=rigs))) == 5

    with pytest.raises(TimeoutError):
        api.wait(first["id"], 0)
    with pytest.raises(Refused) as refusal:
        api.change(first["id"], cpus=0)
    assert list(refusal.value.faults) == ["cpus"]
    relay.fault = 302
    with pytest.raises(Unreachable, match="points to"):
        Client(relay.url, "x").job(1)
    assert len(relay.failed) == 1


def test_a_lease_waits_through_an_outage_runs_here_and_is_given_back(
    service, shell, api, rigs, relay
):
    first = fill_pool(service, api, rigs)
    command = 'echo "$PWD $SHUNTER_NODELIST $SHUNTER_HOSTS"; read -r; exit 4'
    holder = shell.start("lease", "--pool", rigs, "--nodes=2", "--", "bash", "-c", command)
    read_until(holder.stderr, "waits in")
    relay.fault = 503
    read_until(holder.stderr, "Trying again")
    api.finish(first)
    relay.fault = None
    assert holder.stdout.readline() == f"{shell.folder} rig[01-02] rig01 rig02\n"

    relay.fault = 404
    holder.stdin.close()
    read_until(holder.stderr, "Trying again")
    relay.fault = None
    assert holder.wait(60) == 4
    assert (newest(api, rigs)["state"], newest(api, rigs)["exit_code"]) == ("failed", 4)


def test_a_lease_names_its_gpus_and_ends_what_its_command_left_behind(shell, rigs):
    command = "sleep 600 & echo $! $CUDA_VISIBLE_DEVICES"
    out, err = shell.run("lease", "--json", "-p", rigs, "--gpus=2", command)
    pid, gpus = err.splitlines()[-1].split()
    assert (json.loads(out)["state"], gpus, psutil.pid_exists(int(pid))) == (
        "succeeded",
        "0,1",
        False,
    )


def lease_that_ignores_sigterm(shell, pool, *options):
    holder = shell.start("lease", "-p", pool, "--grace=0.1", *options, IGNORES_SIGTERM)
    return holder, ProcessIdentity.of(int(holder.stdout.readline()))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_holder_that_is_killed_stops_everything_and_gives_back(shell, api, rigs, number, status):
    holder, child = lease_that_ignores_sigterm(shell, rigs)
    holder.send_signal(number)
    assert holder.wait(60) == status
    job = api.wait(newest(api, rigs)["id"], 60)
    assert (job["state"], job["exit_code"], child.is_alive()) == ("failed", 143, False)


def test_ctrl_c_is_the_commands_to_handle(shell, api, rigs):
    command = "trap 'sleep 0.3 && exit 7' INT; echo ready; while :; do sleep 0.1; done"
    assert shell.on_a_terminal("lease", "-p", rigs, command, press_on="ready")[1] == 7
    assert newest(api, rigs)["exit_code"] == 7


def test_a_lease_that_is_given_up_while_it_waits_leaves_the_queue(service, shell, api, rigs):
    fill_pool(service, api, rigs)
    assert shell.on_a_terminal("lease", "-p", rigs, "true", press_on="waits in")[1] == 130
    assert "within 1 s" in shell.run("lease", "-p", rigs, "--max-wait=1s", "true", status=124)[1]
    assert [job["state"] for job in api.jobs(pool=rigs)] == ["cancelled", "cancelled", "running"]


def test_a_lease_is_renewed_and_its_command_is_gone_before_it_expires(shell, api, rigs, relay):
    api.call("PATCH", f"pools/{rigs}/", {"lease_ttl_s": 4})
    holder, child = lease_that_ignores_sigterm(shell, rigs)
    granted = newest(api, rigs)
    until(lambda: api.job(granted["id"])["lease_expires_at"] > granted["lease_expires_at"])
    relay.fault = "hang"
    following = shell.start(
        "lease", "-p", rigs, "-N2", "-c4", f"test ! -e /proc/{child.pid}", SHUNTER_URL=api.url
    )
    assert following.wait(60) == 0, "the next holder found the last one's process"
    assert holder.wait(60) == 125
    assert "could not be renewed" in holder.stderr.read()


def test_a_lease_that_is_cancelled_or_out_of_time_stops_its_command(shell, api, rigs):
    api.call("PATCH", f"pools/{rigs}/", {"lease_ttl_s": 5})
    cancelled, first = lease_that_ignores_sigterm(shell, rigs)
    api.cancel(newest(api, rigs)["id"])
    limited, second = lease_that_ignores_sigterm(shell, rigs, "--time=3s")
    assert (cancelled.wait(60), limited.wait(60)) == (125, 124)
    assert (first.is_alive(), second.is_alive()) == (False, False)


def test_an_array_is_waited_for_read_repaired_and_followed(shell, api):
    script = "echo at $SHUNTER_ARRAY_INDEX; [ $SHUNTER_ARRAY_INDEX = 0 -o -e fixed ] || exit 5"
    array = shell.run("submit", "--array", "0-1", script)[0].strip()
    last = shell.run("submit", "--hold", "true")[0].strip()
    changed = shell.json("change", last, "--after", array, "--retries=1", "--retry-on=lost,timeout")
    assert (len(changed["after"]), changed["retry_on"]) == (2, ["lost", "timeout"])
    assert "[1]) failed with exit code 5" in shell.run("wait", array, status=5)[1]
    assert re.fullmatch(r"(==> index (\d), job \d+ <==\nat \2\n){2}", shell.run("logs", array)[0])
    assert "has not ended in time" in shell.run("wait", "--timeout=1s", last, status=124)[1]

    (shell.folder / "fixed").touch()
    assert "runs 1 job again" in shell.run("resubmit", array)[0]
    assert shell.run("release", "--name=true", "--user=admin")[0] == "Released 1 job.\n"
    shell.run("wait", array, last)
    assert api.wait(int(shell.run("resubmit", last)[0]), 60)["state"] == "succeeded"
    assert "Name jobs, or" in shell.run("cancel", status=2)[1]
