"""Terminals on real pseudo-terminals, and forwarded ports."""

import fcntl
import os
import re
import select
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.service import SHUNTER, free_port
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("interactive")
BASH = ("bash", "--norc")


class Terminal:
    """A user at a terminal, who runs one command."""

    def __init__(self, lab, command, **variables):
        self.ours, theirs = os.openpty()
        termios.tcsetwinsize(self.ours, (30, 100))
        self.seen = ""
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=lab.public,
            env=lab.environment | {"TERM": "xterm", "PS1": "ready> "} | variables,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)

    def expect(self, pattern):
        def found():
            is_running = self.process.poll() is None
            with suppress(OSError):
                while select.select([self.ours], [], [], 0)[0]:
                    self.seen += os.read(self.ours, 65_536).decode(errors="replace")
            match = re.search(pattern, self.seen)
            assert match or is_running, self.seen
            return match

        match = until(found, pattern)
        self.seen = self.seen[match.end() :]
        return match

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def ask(self, command):
        self.type(f'echo "<$({command})>"\n')
        return self.expect(r"<([^$<>]*)>\r\n")[1]


@pytest.fixture
def terminal(lab):
    def start(*command, **variables):
        started.append(Terminal(lab, command, **variables))
        return started[-1]

    started = []
    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        os.close(each.ours)


@pytest.fixture(scope="module")
def strangers(shared_lab):
    """The tokens of another user and of another admin."""
    program = """
from django.contrib.auth.models import User
from core.services import tokens
for user in User.objects.create_user("other"), User.objects.create_superuser("boss"):
    print(tokens.issue(user=user, name="test"))
"""
    command = [*SHUNTER, "manage", "shell", "-v0", "-c", program]
    return subprocess.check_output(command, env=shared_lab.service.environment, text=True).split()


@pytest.mark.parametrize(
    "command",
    [("shunter", "shell", "-p", "gpu", "--gpus=1"), ("srun", "-p", "gpu", "--gres=gpu:1", "--pty")],
)
def test_a_shell_waits_with_its_reason_and_is_then_a_terminal(lab, terminal, command):
    blocker = lab.sbatch("sleep 600", "-p", "gpu", "--gres=gpu:2")
    user = terminal(*command, *BASH)
    job = int(user.expect(r"Job (\d+) waits: .*GPU")[1])
    lab.client.cancel(blocker)
    user.expect("has started on gpu1")

    assert user.ask("echo $SHUNTER_JOB_ID $CUDA_VISIBLE_DEVICES $PWD") == f"{job} 0 {lab.public}"
    assert user.ask("stty size") == "30 100"
    termios.tcsetwinsize(user.ours, (40, 132))
    until(lambda: user.ask("stty size") == "40 132")
    user.type("sh -c 'echo sleep$((1 + 1)); exec sleep 600'\n")
    user.expect("sleep2")
    user.type("\x03")
    assert user.ask("echo $?") == "130"

    user.type("exit 7\n")
    assert user.process.wait(60) == 7
    assert lab.wait(job)["exit_code"] == 7
    assert termios.tcgetattr(user.ours)[3] & termios.ECHO


def test_only_its_owner_can_attach_and_the_job_outlives_that(lab, terminal, strangers):
    job = lab.sbatch("sleep 600", "-N2")
    until(lambda: lab.client.job(job)["state"] == "running")
    for token in strangers:
        for command in (["attach", job], ["forward", job, 8888]):
            done = lab.call("shunter", *command, env={"SHUNTER_TOKEN": token})
            assert (done.returncode, "Only its owner" in done.stderr) == (1, True)

    user = terminal("shunter", "attach", job, "--node=node2", "--", *BASH)
    assert user.ask("echo $SHUNTER_JOB_ID $SHUNTER_NODE; tty -s || echo none") == f"{job} node2"
    user.type("exit\n")
    assert user.process.wait(60) == 0
    assert (
        lab.run("srun", "--jobid", job, "--overlap", "printenv", "SLURM_JOB_ID") == f"{job}\n" * 2
    )

    user = terminal("shunter", "attach", job, "--", *BASH)
    assert user.ask("echo $SHUNTER_NODE") == "node1"
    lab.client.cancel(job)
    user.expect("was cancelled")


def test_a_shell_survives_a_restart_of_the_server(lab, terminal):
    user = terminal("shunter", "shell", *BASH)
    user.type("kept=yes; echo $kept; until [ -e restarted ]; do sleep .1; done; seq 3 | paste -s\n")
    user.expect("yes\r\n")
    lab.service.kill()
    (lab.public / "restarted").touch()
    lab.service.start()
    user.expect("1\t2\t3")
    assert user.ask("echo $kept") == "yes"


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "gone for 8 s"), (signal.SIGHUP, "")]
)
def test_the_job_ends_when_its_client_is_gone(lab, terminal, number, words):
    user = terminal("shunter", "shell", f"--reconnect={8 if words else 3600}s", *BASH)
    job = int(user.ask("echo $SHUNTER_JOB_ID"))
    user.process.send_signal(number)
    lab.wait(job)
    assert words in lab.output(job)


def test_ctrl_c_while_it_waits_cancels_the_job(lab, terminal):
    user = terminal("shunter", "shell", "--cpus=99")
    job = int(user.expect(r"Job (\d+) waits: can never fit")[1])
    user.type("\x03")
    assert lab.wait(job)["state"] == "cancelled"


def test_srun_outside_a_job_works_in_a_pipeline(lab):
    data = os.urandom(5 << 20)
    script = "tee /dev/null; echo $SLURM_NTASKS >&2; exit 3"
    done = lab.call("srun", "sh", "-c", script, input=data, text=False)
    assert (done.returncode, done.stdout == data, done.stderr[:2]) == (3, True, b"1\n")
    assert sorted(lab.run("srun", "-N2", "-l", "printenv", "SLURMD_NODENAME").split("\n")) == [
        *("", "0: node1", "1: node2")
    ]


def test_a_forwarded_port_carries_many_connections_until_the_job_ends(lab, terminal, work):
    (work / "large").write_bytes(data := os.urandom(3 << 20))
    port = free_port()
    script = f"until [ -e go ]; do sleep .1; done; python3 -m http.server -b 127.0.0.1 {port}"
    job = lab.sbatch(script, cwd=work)
    until(lambda: lab.client.job(job)["state"] == "running")
    user = terminal("shunter", "forward", job, port, "--local-port=0")
    url = user.expect(r"(http://127.0.0.1:\d+)\. ")[1]

    with pytest.raises(httpx.TransportError):
        httpx.get(url, trust_env=False, timeout=60)
    user.expect("Connection refused")
    (work / "go").touch()
    lab.wait_for_output(job, "Serving")
    with ThreadPoolExecutor(4) as pool, httpx.Client(trust_env=False, timeout=60) as browser:
        assert all(each.content == data for each in pool.map(browser.get, [f"{url}/large"] * 8))
    lab.client.cancel(job)
    user.expect("was cancelled")
    assert user.process.wait(60) == 0
