"""The commands for nodes, and a lease over several steps, against a running service."""

import json
import subprocess

import pytest

from tests.e2e.test_client import api, service, shell

__all__ = ["api", "service", "shell"]
pytestmark = pytest.mark.xdist_group("rigs")
JENKINS = {"JENKINS_URL": "http://ci/", "BUILD_URL": "http://ci/job/soak/7/", "JOB_NAME": "soak"}


def new_pool(service, name, hosts, **settings):
    service.post("pools/", {"name": name, "executor": "lease"} | settings)
    service.post("nodes/", {"pool": name, "name": hosts, "cpus": 4, "attributes": {"pin": "a 'b"}})


def test_a_pipeline_acquires_renews_reports_and_releases(service, shell, api):
    new_pool(service, "bench", "b[1-3]", reset_s=600)
    asked = ("-p", "bench", "-w", "b[2-3]", "--exclusive", "--meta", "board=x1")
    exports, _ = shell.run("lease", "acquire", *asked, **JENKINS)
    script = f'{exports}\necho "$SHUNTER_LEASE_ID,$SHUNTER_HOSTS,$SHUNTER_RIG1_PIN"'
    job_id, *rest = subprocess.check_output(["sh", "-c", script], text=True).strip().split(",")
    assert rest == ["b2 b3", "a 'b"]
    job, held = api.job(job_id), {"SHUNTER_LEASE_ID": job_id}
    assert (job["name"], job["cpus"], job["link"]) == ("soak", 4, JENKINS["BUILD_URL"])
    assert job["metadata"] == {"ci": "Jenkins", "pipeline": "soak", "board": "x1"}

    step = ("sh", "-c", "echo $SHUNTER_RIG_PIN; exit 3")
    assert shell.run("lease", "renew", "--", *step, status=3, **held)[0] == "a 'b\n"
    assert api.job(job_id)["lease_expires_at"] > job["lease_expires_at"]
    assert "--nodelist" in shell.run("lease", "broken", "--reason=x", status=1, **held)[1]
    shell.run("lease", "broken", "-w", "b3", "--reason", "No boot", **held)
    shell.run("lease", "release", job_id, "--exit-code=3")
    assert api.job(job_id)["exit_code"] == 3
    rows = [line.split() for line in shell.run("nodes", "-p", "bench")[0].splitlines()[1:]]
    assert [row[2] for row in rows] == ["up", "resetting", "drained"]
    assert rows[2][-2:] == ["No", "boot"]
    shell.run("lease", "ready", **held)
    assert not any(node["resetting_until"] for node in api.nodes(pool="bench"))
    assert "already ended" in shell.run("lease", "renew", job_id, status=125)[1]


def test_a_lease_that_is_not_granted_or_was_lost_fails_its_step(service, shell, api):
    new_pool(service, "single", "s1")
    shell.run("lease", "acquire", "-p", "single", "--exclusive", "--env-file", "env")
    held = dict(line.split("=", 1) for line in (shell.folder / "env").read_text().splitlines())
    assert json.loads(held["SHUNTER_ATTRIBUTES"]) == {"s1": {"pin": "a 'b"}}
    shell.run("lease", "acquire", "-p", "single", "--max-wait=1s", status=124)
    assert api.count(pool="single", state="queued") == 0
    api.cancel(held["SHUNTER_LEASE_ID"])
    assert "cancelled" in shell.run("lease", "release", status=125, **held)[1]


def test_nodes_are_drained_and_resumed_by_hostlist(service, shell, api):
    new_pool(service, "east", "n[1-2]")
    new_pool(service, "west", "n2")
    assert "--pool" in shell.run("drain", "n[1-2]", status=1)[1]
    assert "no node n3" in shell.run("drain", "n[1-3]", "-p", "east", status=1)[1]
    assert list(api.nodes(pool="east", drained=True)) == []
    drained = shell.json("drain", "n[1-2]", "-p", "east", "--reason", "Fans")
    assert [node["drain_reason"] for node in drained] == ["Fans"] * 2
    assert shell.run("resume", "n1")[0] == "Resumed n1.\n"


def test_slurms_commands_show_a_reason_on_one_line(shell, api):
    [node] = api.nodes(pool="default")
    shell.run("shims", shell.folder)
    api.drain(node["id"], "Disk\nfull")
    for words in (["sinfo", "-R"], ["scontrol", "show", "node"]):
        command = [shell.folder / words[0], *words[1:]]
        assert "Disk full" in subprocess.check_output(command, env=shell.variables, text=True)
    api.resume(node["id"])


def test_a_submitted_job_links_to_its_pipeline_and_a_keyed_one_can_be_repeated(shell):
    assert shell.json("submit", "--hold", "true", **JENKINS)["link"] == JENKINS["BUILD_URL"]
    keyed = ("submit", "--hold", "--key=once", "--clean-env", "true")
    assert shell.run(*keyed, **JENKINS)[0] == shell.run(*keyed)[0]
