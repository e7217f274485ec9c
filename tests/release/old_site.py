"""Fills a running 0.1.0 with what a site would have: jobs in every state, on every executor."""

import json
import os
import random
import signal
from contextlib import suppress
from functools import partial

from tests.release.processes import assert_runs_code_of, run
from tests.support.waiting import until

TOPOLOGY = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b\n"
ADD_A_USER = """
from core.services.tokens import issue
print(issue(user=User.objects.create_user("alice"), name="laptop"))
"""


class Site:
    """`jobs` has the id of each job, under a name that says what became of it."""

    def __init__(self, release, service, slurm):
        self.release, self.service, self.slurm = release, service, slurm
        self.jobs = {}

    def submit(self, name, command, pool="default", reaches=None, **fields):
        self.jobs[name] = self.service.submit(command, pool, name=name, **fields)
        if reaches:
            self.service.wait_for(self.jobs[name], reaches)
        return self.jobs[name]

    def gated(self, name, then="echo after; exit 7"):
        """A script that counts its runs, and waits for `open_gate`."""
        path = self.slurm.work / name
        wait = f"until [ -e '{path}.go' ]; do sleep 0.2; done"
        return f"echo x >> '{path}.runs'; echo before; {wait}; {then}"

    def submit_gated(self, name, pool="default", then="echo after; exit 7", **fields):
        job_id = self.submit(name, self.gated(name, then), pool, **fields)
        until(lambda: self.service.output(job_id) == "before\n", f"the output of {name}")
        return job_id

    def open_gate(self, name):
        (self.slurm.work / f"{name}.go").touch()

    def runs(self, name):
        return (self.slurm.work / f"{name}.runs").read_text().count("x")

    def supervisor_of(self, job_id):
        """Its process id, from the node's record."""
        for spec in self.service.home.glob("nodes/*/*/active/*/spec"):
            with suppress(FileNotFoundError):  # The record of a job that has just ended.
                if json.loads(spec.read_text())["job"] == job_id:
                    _boot_id, pid, _start_time = json.loads(spec.with_name("started").read_text())
                    return pid
        raise AssertionError(f"job {job_id} has no record")

    def finish_run(self, collection, body):
        path = f"{collection}/{self.service.post(f'{collection}/', body)['id']}/"
        self.wait_for_run(path)

    def wait_for_run(self, path):
        until(lambda: self.service.get(path)["state"] not in ("queued", "running"), path)
        assert self.service.get(path)["state"] == "done", self.service.get(path)

    def add_user(self):
        """Returns the token of one who is no admin."""
        shell = ["manage", "shell", "-v0", "-c", ADD_A_USER]
        token = run(self.release, self.service.environment, *shell).strip()
        self.service.post("quotas/", {"pool": "default", "user": "alice", "max_cpus": 1})
        self.service.post("shares/", {"pool": "default", "user": "alice", "weight": 2})
        job = {"pool": "default", "command": "true", "held": True}
        as_alice = {"Authorization": f"Bearer {token}"}
        answer = self.service.api.post("jobs/", json=job, headers=as_alice).raise_for_status()
        self.jobs["a user's"] = answer.json()["id"]
        return token

    def add_ended_jobs(self):
        submit, service = self.submit, self.service
        submit("succeeded", "echo naïve; sleep 2", env={"A": "b"}, memory_mb=256, gpus=1)
        submit("failed", "echo oops >&2; exit 3")
        # The release dropped a try's sample if the next had one in that second. Today both count.
        submit("retried", "echo try $SHUNTER_TRY; [ $SHUNTER_TRY = 2 ] && sleep 1.2", retries=1)
        submit("array", "echo $SHUNTER_ARRAY_INDEX", array="0-2%2")
        submit("timed out", "sleep 600", time_limit_s=1, reaches="timeout")
        service.post(f"jobs/{submit('cancelled while queued', 'true', held=True)}/cancel/")
        service.post(f"jobs/{self.submit_gated('cancelled while running')}/cancel/")
        until(lambda: not service.get("jobs/?pool=default&state=running")["count"], "them to end")
        lost = self.submit_gated("lost with its supervisor")
        os.kill(self.supervisor_of(lost), signal.SIGKILL)
        service.wait_for(lost, "lost")

    def add_active_jobs(self, todays_shunter):
        """The running job's step will be today's command, since an upgrade replaces the files."""
        step = f"{todays_shunter} step -- echo after; exit 7"
        running = self.submit_gated("running", then=step, gpus=1, time_limit_s=3600)
        assert_runs_code_of(self.release, self.supervisor_of(running))
        self.submit_gated("ends during the upgrade", time_limit_s=3600)
        self.submit("queued", "echo at last", gpus=2, time_limit_s=60, priority=3)
        self.submit("dependant", "true", after=[running], after_outcome="failure")
        held = self.submit("held", "true", held=True)
        self.service.api.patch(f"jobs/{held}/", json={"priority": 2}).raise_for_status()

    def add_leases(self):
        post, lease = self.service.post, partial(self.submit, command="", pool="rigs")
        post("pools/", {"name": "rigs", "executor": "lease", "lease_ttl_s": 3600, "private": True})
        post("nodes/", {"pool": "rigs", "name": "rig1", "labels": ["fast"]})
        spare = post("nodes/", {"pool": "rigs", "name": "rig2"})
        post(f"nodes/{spare['id']}/drain/")
        post(f"jobs/{lease('finished lease', reaches='running')}/finish/")
        lease("running lease", reaches="running")
        lease("queued lease")
        post("pools/", {"name": "brief", "executor": "lease", "lease_ttl_s": 2})
        post("nodes/", {"pool": "brief", "name": "rig3"})
        lease("lost lease", pool="brief", reaches="lost")

    def add_slurm_jobs(self):
        self.finish_run("discoveries", {"conf": str(self.slurm.conf), "read_only": False})
        in_slurm = {"pool": "main", "workdir": str(self.slurm.work)}
        self.submit("ended in Slurm", "echo done; exit 2", **in_slurm)
        numbers = {
            "ended mirrored": self.slurm.sbatch("true"),
            "running mirrored": self.slurm.sbatch(self.gated("running mirrored")),
        }
        self.submit_gated("running in Slurm", **in_slurm)
        numbers["queued mirrored"] = self.slurm.sbatch("true", "-N2", "-n16")
        waiting = self.submit("queued in Slurm", "echo at last", nodes=2, cpus=8, **in_slurm)
        self.submit("held before Slurm", "true", held=True, **in_slurm)
        until(lambda: (self.service.get(f"jobs/{waiting}/")["slurm"] or {}).get("id"), "sbatch")
        for name, number in numbers.items():
            [job] = until(lambda n=number: self.service.get(f"jobs/?slurm_id={n}")["results"], name)
            self.jobs[name] = job["id"]
        self.service.wait_for(self.jobs["ended in Slurm"], "failed")
        self.service.wait_for(self.jobs["ended mirrored"], "succeeded")
        self.service.wait_for(self.jobs["running mirrored"], "running")

    def add_topology(self):
        for text in (TOPOLOGY, f"# A second revision\n{TOPOLOGY}"):
            check = self.service.post("topologies/", {"name": "hall", "text": text})["route_check"]
            self.wait_for_run(f"route-checks/{check}/")

    def add_dataset(self):
        upload = {"data": {"name": "noise"}, "files": {"file": random.Random(0).randbytes(50_000)}}
        self.service.api.post("datasets/", **upload).raise_for_status()
        self.finish_run("dataset-checks", {"dataset": "noise", "seq_len": 16})
        self.finish_run("dataset-benchmarks", {"dataset": "noise", "seq_len": 16, "batch_size": 1})

    def add_forecasts(self):
        self.finish_run("previews", {"pool": "default", "command": "true", "gpus": 2})
        self.finish_run("replays", {"pool": "default"})

    def add_imported_profiles(self):
        self.service.post("write-tokens/", {"clusters": ["elsewhere"]})
        file = self.release.source / "tests/data/profiles/26.05-grouped.lp"
        upload = {"data": {"cluster": "elsewhere"}, "files": {"file": file.read_bytes()}}
        started = self.service.api.post("profile-imports/", **upload).raise_for_status().json()
        self.wait_for_run(f"profile-imports/{started['id']}/")
