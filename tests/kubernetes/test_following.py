"""Endings, logs, cancelling, preemption and submissions, against a real control plane."""

import json
import subprocess

import pytest

from scheduler.executors.kubernetes.formats.names import JOBS, PODS, WORKFLOWS
from tests.support.service import SHUNTER
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def test_endings_come_with_their_exit_codes_and_logs(site):
    site.add_nodes(1)
    cluster, failing, hungry = site.cluster, site.add_job("failing"), site.add_job("hungry")
    [pod] = cluster.bound_pods(failing.name)
    lines = cluster.logs[f"{pod['metadata']['name']}/main"] = ["one\n", "two\n", "three\n", "half"]
    cluster.set_state(pod, "Running", running={})
    until(lambda: site.service.output(failing.id) == "one\ntwo\nthree\n")
    lines[3:] = ["half a line\n", "last"]
    cluster.end_pod(pod, 3)
    cluster.finish(hungry.name, 137, "OOMKilled")
    failing.until(state="failed", exit_code=3)
    assert site.service.output(failing.id) == "one\ntwo\nthree\nhalf a line\nlast"
    hungry.until(state="out_of_memory", exit_code=137)


def test_the_pools_limit_becomes_its_deadline_and_can_be_changed(new_site):
    site = new_site(default_time_limit_s=3600)
    site.add_nodes(1)
    job = site.add_job("slow")
    assert job.admitted()["spec"]["activeDeadlineSeconds"] == 3600
    site.cluster.bound_pods(job.name)
    site.service.api.patch(f"jobs/{job.id}/", json={"time_limit_s": 6}).raise_for_status()
    site.cluster.let_pods_go(job.name)
    job.until(state="timeout")


def test_deleting_cancels_and_cancelling_deletes_and_room_is_free_only_without_pods(site):
    site.add_nodes(1, cpus=1)
    cluster, deleted = site.cluster, site.add_job("deleted")
    cluster.bound_pods(deleted.name)
    cancelled, queued = site.add_job("cancelled"), site.add_workflow("queued")
    site.service.post(f"jobs/{queued.id}/cancel/")
    cluster.delete(deleted.name)
    until(lambda: cluster.get(queued.name, WORKFLOWS) is None)
    assert (deleted.get()["state"], cluster.get(cancelled.name)["spec"]["suspend"]) == (
        "running",
        True,
    )
    cluster.let_pods_go(deleted.name)
    deleted.until(state="cancelled", cause="external")

    cluster.bound_pods(cancelled.name)
    site.service.post(f"jobs/{cancelled.id}/cancel/")
    cluster.let_pods_go(cancelled.name)
    cancelled.until(state="cancelled", cause="cancelled")
    assert cluster.get(cancelled.name) is None


def test_a_cancelled_workflow_runs_its_exit_handler_before_it_is_deleted(site):
    site.add_nodes(1)
    (run := site.add_workflow("run", spec={"onExit": "main"})).admitted(WORKFLOWS)
    site.service.post(f"jobs/{run.id}/cancel/")
    until(lambda: site.cluster.get(run.name, WORKFLOWS)["spec"].get("shutdown") == "Stop")
    assert run.get()["state"] == "running"
    site.cluster.patch(run.name, {"status": {"phase": "Failed", "message": "Stopped"}}, WORKFLOWS)
    run.until(state="cancelled", cause="cancelled")
    until(lambda: site.cluster.get(run.name, WORKFLOWS) is None)


def test_a_workflows_wait_does_not_count_against_its_deadline_nor_its_steps_beyond_its_size(site):
    cluster, run = site.cluster, site.add_workflow("run", spec={"activeDeadlineSeconds": 600})
    cluster.patch(run.name, {"status": {"startedAt": "2020-01-01T00:00:00Z"}}, WORKFLOWS)
    [node] = site.add_nodes(1, cpus=4)
    admitted = run.admitted(WORKFLOWS)
    assert admitted["spec"]["activeDeadlineSeconds"] > 86_400
    owner = {name: admitted[name] for name in ("apiVersion", "kind")} | {"controller": True}
    owner |= {name: admitted["metadata"][name] for name in ("name", "uid")}
    spec = {"affinity": admitted["spec"]["affinity"]}
    spec["containers"] = [admitted["spec"]["templates"][0]["container"]]
    steps = [
        cluster.create(
            {"metadata": {"generateName": "step-", "ownerReferences": [owner]}, "spec": spec}, PODS
        )
        for _ in range(3)
    ]
    until(lambda: site.nodes()[node]["cpus"] == 2, "the steps beyond its size to count")
    for code, step in enumerate(steps):
        cluster.logs[f"{step['metadata']['name']}/main"] = [f"step {code}\n"]
        cluster.end_pod(step, code and 7)
    cluster.patch(run.name, {"status": {"phase": "Failed", "message": "a child failed"}}, WORKFLOWS)
    run.until(state="failed", exit_code=7, detail="a child failed")
    assert f"[{steps[1]['metadata']['name']}/main] step 1\n" in site.service.output(run.id)


def test_a_pod_that_cannot_pull_its_image_gives_the_room_back_and_waits(new_site):
    site = new_site(start_timeout_s=2)
    site.add_nodes(1, cpus=1)
    cluster, broken = site.cluster, site.add_job("broken")
    [pod], waiting = cluster.bound_pods(broken.name), site.add_job("waiting")
    cluster.set_state(
        pod, "Pending", waiting={"reason": "ImagePullBackOff", "message": "no such tag"}
    )
    broken.until(stuck="ImagePullBackOff: no such tag")
    cluster.let_pods_go(broken.name)
    waiting.admitted()
    assert broken.until(state="queued", code="not_before", try_number=2)["not_before"]
    assert "A pod cannot start: ImagePullBackOff: no such tag" in broken.history()


def test_a_preempted_job_is_suspended_and_resumes_on_another_node_but_a_workflow_is_spared(
    new_site,
):
    site = new_site(max_priority=9, preemption=True, preempt_min_runtime_s=0)
    cluster, [first] = site.cluster, site.add_nodes(1, cpus=2)
    (spared := site.add_workflow("spared", preemptible="true")).admitted(WORKFLOWS)
    victim = site.add_job("victim", preemptible="true")
    cluster.bound_pods(victim.name)
    urgent = site.add_job("urgent", priority=9)
    until(lambda: cluster.get(victim.name)["spec"]["suspend"])
    assert cluster.get(urgent.name)["spec"]["suspend"]
    cluster.let_pods_go(victim.name)
    assert cluster.bound_pods(urgent.name)[0]["spec"]["nodeName"] == first
    victim.until(state="queued", try_number=2)
    assert first not in str(cluster.get(victim.name)["spec"]["template"]["spec"])
    [second] = site.add_nodes(1, first=2)
    assert cluster.bound_pods(victim.name)[0]["spec"]["nodeName"] == second
    cluster.finish(victim.name)
    victim.until(state="succeeded")
    assert spared.get()["state"] == "running"


def test_a_job_that_someone_suspends_is_held(site):
    site.add_nodes(1)
    site.cluster.bound_pods((job := site.add_job("paused")).name)
    site.cluster.patch(job.name, {"spec": {"suspend": True}})
    site.cluster.let_pods_go(job.name)
    job.until(state="queued", code="held")
    site.service.post(f"jobs/{job.id}/release/")
    site.cluster.bound_pods(job.name)


def test_the_command_makes_a_job_with_only_what_was_chosen(site, tmp_path):
    site.add_nodes(1, gpus=1)
    words = ["submit", "--pool", site.name, "--image", "python:3", "--gpus=1", "--mem=2G"]
    words += ["--env=SEED=$(1)", "--json", "echo", "$HOME"]
    environment = site.service.environment | {"SECRET": "stays here"}
    done = subprocess.run([*SHUNTER, *words], env=environment, capture_output=True, check=True)
    job_id = json.loads(done.stdout)["id"]
    name = until(lambda: site.service.get(f"jobs/{job_id}/")["kubernetes"])["name"]
    [pod] = site.cluster.bound_pods(name)
    [made] = pod["spec"]["containers"]
    assert (made["image"], made["command"]) == ("python:3", ["/bin/sh", "-c", "echo '$$HOME'"])
    assert made["resources"]["requests"] == {"cpu": "1", "memory": "2Gi", "nvidia.com/gpu": "1"}
    variables = {each["name"]: each.get("value") for each in made["env"]}
    assert (variables["SEED"], variables["SHUNTER_JOB_ID"]) == ("$$(1)", str(job_id))
    assert not variables.keys() & {"SECRET", "PATH"}
    assert pod["spec"]["automountServiceAccountToken"] is False


def test_arrays_dependencies_and_retries_work_with_a_job_for_each_try(site):
    site.add_nodes(1)
    cluster, flaky = site.cluster, site.submit(retries=1)
    after = site.submit(after=[flaky.id], array="4-5")
    flaky.admitted()
    cluster.finish(first_try := flaky.name, 1)
    flaky.until(try_number=2, state="running")
    flaky.admitted()
    assert (flaky.name != first_try, after.get()["state"]) == (True, "queued")
    cluster.finish(flaky.name)
    [made] = after.admitted()["spec"]["template"]["spec"]["containers"]
    assert {"name": "SHUNTER_ARRAY_INDEX", "value": "4"} in made["env"]
    made_here = lambda: cluster.list(JOBS, labelSelector=f"shunter/pool={site.name}")  # noqa: E731
    until(lambda: len(made_here()) == 4)
    assert site.service.get(f"jobs/?pool={site.name}")["count"] == 3


def test_a_job_that_kubernetes_refuses_fails_with_its_words(site):
    site.add_nodes(1)
    refused = site.submit(env={"naïve": "name"}).until(state="failed", cause="start_failed")
    assert "Kubernetes refused" in refused["detail"]
