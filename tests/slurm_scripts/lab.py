"""A server with the same nodes as the tests' Slurm has, and a user's shell with no Slurm in it."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from shunter import Client
from shunter.common.slurm_commands import SLURM_COMMANDS
from shunter.errors import Refused
from tests.support.servers import Daemon
from tests.support.service import SHUNTER, Service, clean_environment
from tests.support.waiting import until

NODES = {
    "node1": ("main", "--memory-mb=16000", "--gpus=0"),
    "node2": ("main", "--memory-mb=16000", "--gpus=0"),
    "gpu1": ("gpu", "--memory-mb=32000", "--gpus=2", "--label=gpu:a100", "--label=nvlink"),
}
FIRST_JOB = 80_001
GRACE_S = 3


class Lab:
    def __init__(self, folder):
        self.folder, self.workers = folder, {}

    def __enter__(self):
        with ExitStack() as stack:
            # Not pytest's own folder, which is closed to the accounts that jobs run as.
            self.public = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            self.public.chmod(0o755)
            self.service = Service(self.folder, "--cpus=1", SHUNTER_KILL_GRACE_S=str(GRACE_S))
            self._number_jobs_from(FIRST_JOB)
            stack.enter_context(self.service)
            self.client = Client(self.service.url, (self.service.home / "token").read_text())
            self.environment = self._users_environment()
            for pool in ("main", "gpu"):
                self.service.post("pools/", {"name": pool, "trusted": True})
            for node in NODES:
                self.workers[node] = stack.enter_context(self._worker(node))
                # One by one, since a job gets nodes in the order in which they joined.
                until(partial(self.run, "sinfo", "-hN", "--states=idle", f"--nodes={node}"))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()
        assert "Traceback" not in self.service.log, self.service.log
        for log in self.service.home.glob("nodes/*/*/supervisors.log"):
            assert "Traceback" not in log.read_text(), log.read_text()

    def call(self, *command, cwd=None, env=(), **options):
        variables = self.environment | dict(env)
        options = {"capture_output": True, "text": True, "timeout": 240} | options
        options.setdefault("input", "")
        words = list(map(str, command))
        return subprocess.run(words, cwd=cwd or self.public, env=variables, **options)

    def run(self, *command, status=0, **options):
        done = self.call(*command, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
        return done.stdout

    def sbatch(self, script, *options, **more):
        text = f"#!/bin/bash\n{script}\n"
        return int(self.run("sbatch", "--parsable", *options, input=text, **more))

    def output(self, job):
        return self.client.log(job).decode()

    def wait(self, job):
        return self.client.wait(job, 120)

    def wait_for_output(self, job, words, times=1):
        until(lambda: self.output(job).count(words) >= times, f"{words!r} from job {job}")

    def cancel_all(self):
        for job in self.client.jobs(state="active"):
            with suppress(Refused):  # It has just ended.
                self.client.call("POST", f"jobs/{job['id']}/cancel/")
        until(lambda: not self.client.count(state="active"), "an empty queue")

    def _number_jobs_from(self, first):
        """Gives jobs ids that nothing else in a file could be taken for."""
        self.service.migrated()
        with closing(sqlite3.connect(self.service.home / "shunter.sqlite3")) as database, database:
            database.execute("DELETE FROM sqlite_sequence WHERE name = 'scheduler_job'")
            database.execute("INSERT INTO sqlite_sequence VALUES ('scheduler_job', ?)", [first - 1])

    def _users_environment(self):
        """Its PATH has every program of this machine but Slurm's, and the shims."""
        programs, shims = self.public / "programs", self.public / "shims"
        programs.mkdir()
        for program in Path("/usr/bin").iterdir():
            if program.name not in (*SLURM_COMMANDS, "salloc", "sacctmgr", "sshare", "sstat"):
                (programs / program.name).symlink_to(program)
        (programs / "shunter").symlink_to(Path(sys.executable).with_name("shunter"))
        if not (programs / "python3").exists():
            (programs / "python3").symlink_to(sys.executable)
        self.path_without_slurm = str(programs)
        assert not shutil.which("srun", path=programs)
        subprocess.run([*SHUNTER, "shims", shims], check=True, capture_output=True)
        return {
            "PATH": f"{shims}:{programs}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "USER": os.environ.get("USER", "root"),
            "SHUNTER_URL": self.service.url,
            "SHUNTER_TOKEN": self.client.address.token,
            "SHUNTER_DEFAULT_POOL": "main",
        }

    def _worker(self, node):
        pool, *size = NODES[node]
        variables = clean_environment() | {
            "PATH": self.path_without_slurm,
            "SHUNTER_HOME": str(self.service.home),
            "SHUNTER_URL": self.service.url,
            "SHUNTER_JOIN_TOKEN": self.service.post(f"pools/{pool}/join-token/")["token"],
        }
        options = [f"--pool={pool}", f"--node={node}", "--cpus=8", "--address=127.0.0.1", *size]
        broker = f"--broker={self.service.home / 'broker'}"
        return Daemon([*SHUNTER, "worker", broker, *options], env=variables)
