"""The shipped manifests, against a real API server."""

import json
import subprocess

import pytest
import yaml

from scheduler.executors.kubernetes import permissions
from scheduler.executors.kubernetes.formats.names import JOBS, WORKFLOWS
from shunter.common.roles import Role
from tests.support import kubernetes
from tests.support.kubernetes import DEPLOY, MERGE
from tests.support.service import SHUNTER
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def test_every_manifest_passes_the_servers_dry_run(control_plane):
    for path in sorted(DEPLOY.glob("*.yaml")):
        verb = "apply" if path.name == "rbac.yaml" else "create"
        said = control_plane.kubectl(verb, "--dry-run=server", "--validate=strict", "-f", path)
        assert said.count("(server dry run)") == len(documents(path.name))
    [container] = documents("shunter.yaml")[1]["spec"]["template"]["spec"]["containers"]
    assert set(container["command"]) >= set(Role)


def test_the_roles_grant_just_what_the_connection_tests():
    granted = {
        (verb, group, resource)
        for role in documents("rbac.yaml")
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    needed = [*permissions.needed(["default"]), *permissions.for_workloads(WORKFLOWS, "default")]
    names = (f"{each.resource.plural}/{each.subresource}".rstrip("/") for each in needed)
    assert granted == {
        (p.verb, p.resource.group, name) for p, name in zip(needed, names, strict=True)
    }


@pytest.fixture
def policy(control_plane):
    def refuses():
        running = kubernetes.job("probe", "none", spec={"suspend": False})
        return control_plane.api.post(f"{JOBS.path('default')}?dryRun=All", json=running).is_error

    control_plane.kubectl("apply", "-f", DEPLOY / "policy.yaml")
    until(refuses)
    yield
    control_plane.kubectl("delete", "-f", DEPLOY / "policy.yaml")
    until(lambda: not refuses())


@pytest.mark.parametrize(
    ("make", "resource"), [(kubernetes.job, JOBS), (kubernetes.workflow, WORKFLOWS)]
)
def test_the_policy_lets_only_shunter_unsuspend_what_is_labelled(site, policy, make, resource):
    cluster, name = site.cluster, f"{site.name}-policy"

    def may_create(manifest):
        return cluster.api.post(f"{resource.path('default')}?dryRun=All", json=manifest).is_success

    def may_patch(changes, name=name):
        path = resource.path("default", name)
        return cluster.api.patch(path, content=json.dumps(changes), headers=MERGE).is_success

    running = make(f"{name}-own", site.name, spec={"suspend": False}, cpus=99)
    assert not may_create(running)
    assert not may_create(make(name, site.name, admission="forged"))
    del running["spec"]["suspend"]
    assert not may_create(running)
    labels = running["metadata"].pop("labels")
    cluster.create(running)
    assert not may_patch({"metadata": {"labels": labels}}, f"{name}-own")

    queued = site.adopted(make(name, site.name))
    assert not may_patch({"spec": {"suspend": False}})
    assert may_patch({"metadata": {"annotations": {"shunter/priority": "3"}}})
    site.add_nodes(1)
    queued.admitted(resource)
    assert may_patch({"metadata": {"labels": {"seen": "yes"}}})
    assert may_patch({"spec": {"suspend": True}})
    assert may_patch({"spec": {"suspend": False}}) == (resource == WORKFLOWS)


@pytest.mark.parametrize(("status", "ending"), [("Succeeded", "succeeded"), ("Failed", "failed")])
def test_the_example_workflow_takes_a_rig_and_its_exit_handler_gives_it_back(
    site, tmp_path, status, ending
):
    service, [manifest] = site.service, documents("testbed-workflow.yaml")
    if service.api.post("pools/", json={"name": "rigs", "executor": "lease"}).is_success:
        service.post("nodes/", {"pool": "rigs", "name": "rig1"})
    manifest["metadata"]["labels"]["shunter/pool"] = site.name
    site.add_nodes(1)
    spec = (run := site.adopted(manifest)).admitted(WORKFLOWS)["spec"]
    templates = {each["name"]: each for each in spec["templates"]}
    (program := tmp_path / "shunter").write_text(f'#!/bin/sh\nexec {" ".join(SHUNTER)} "$@"\n')
    program.chmod(0o755)
    environment = service.environment | {"PATH": f"{tmp_path}:{service.environment['PATH']}"}

    def run_step(name):
        """Does what Argo's controller and a kubelet would."""
        script = templates[name]["script"]
        source = script["source"].replace("{{workflow.name}}", run.name)
        source = source.replace("{{workflow.status}}", status)
        options = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
        return subprocess.run(script["command"], input=source, check=True, **options).stdout

    run_step(spec["onExit"])  # With no lease, there is nothing to give back.
    printed = [run_step(step["template"]) for [step] in templates[spec["entrypoint"]]["steps"]]
    assert "The rig is rig1." in printed[-1]
    [lease] = service.get("jobs/?pool=rigs&state=running")["results"]
    run_step(spec["onExit"])
    assert (lease["name"], service.get(f"jobs/{lease['id']}/")["state"]) == (run.name, ending)
