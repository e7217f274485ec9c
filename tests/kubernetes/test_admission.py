"""Jobs and Workflows queue, are explained, and are admitted, against a real control plane."""

import time
from collections import Counter

import pytest

from scheduler.executors.kubernetes.formats.names import NODES, PODS, WORKFLOWS
from tests.support import kubernetes
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def others_pod(cluster, name, node, **size):
    spec = {"nodeName": node, "containers": [kubernetes.container(**size)]}
    return cluster.create({"metadata": {"name": name}, "spec": spec}, PODS)


def test_jobs_and_workflows_go_in_order_of_priority_and_say_who_blocks_them(site):
    [node], cluster = site.add_nodes(1, cpus=1), site.cluster
    (holder := site.add_job("holder", spec={"activeDeadlineSeconds": 3600})).admitted()
    low = site.add_job("low")
    middle = site.add_workflow("middle", priority=5, spec={"activeDeadlineSeconds": 600})
    high = site.add_job("high", priority=9, spec={"activeDeadlineSeconds": 600})
    high.until(code="resources", blocked_by=[holder.id])
    middle.until(code="priority", blocked_by=[high.id])
    low.until(code="priority", blocked_by=[middle.id])
    said = high.explained("Expected to start at")
    assert f"Blocked by job {holder.id} (Job default/{holder.name})." in said
    assert cluster.events(high.name)[-1] == ("Waiting", said)
    assert said in cluster.kubectl("describe", "job", high.name)

    cluster.finish(holder.name)
    high.admitted()
    assert cluster.get(middle.name, WORKFLOWS)["spec"]["suspend"]
    cluster.finish(high.name)
    assert node in str(middle.admitted(WORKFLOWS)["spec"]["affinity"])
    assert cluster.get(low.name)["spec"]["suspend"]
    cluster.patch(middle.name, {"status": {"phase": "Succeeded"}}, WORKFLOWS)
    low.admitted()
    assert low.explained("Admitted") == f"Admitted as job {low.id} in {site.name}, on {node}."
    assert [each.get()["state"] for each in (holder, high, middle)] == ["succeeded"] * 3


def test_an_object_at_priority_0_ages_past_a_newer_one(new_site):
    site = new_site(max_priority=10, aging_step_s=1, aging_cap=3)
    site.add_nodes(1, cpus=1)
    (holder := site.add_job("holder")).admitted()
    old, new = site.add_workflow("old"), site.add_job("new", priority=2)
    new.until(code="priority", blocked_by=[old.id])
    site.cluster.finish(holder.name)
    old.admitted(WORKFLOWS)
    assert site.cluster.get(new.name)["spec"]["suspend"]


def test_four_pods_start_together_on_the_chosen_nodes_beside_others_pods(site):
    (first, second), cluster = site.add_nodes(2, cpus=4, gpus=2), site.cluster
    others_pod(cluster, f"{site.name}-other", first, cpus="500m", gpus=1)
    until(lambda: (site.nodes()[first]["cpus"], site.nodes()[first]["gpus"]) == (3, 1))
    gang = site.add_job("gang", pods=4, gpus=1)
    assert "others' pods" in gang.until(code="unavailable")["reason"]["message"]
    assert (cluster.get(gang.name)["spec"]["suspend"], cluster.pods(gang.name)) == (True, [])

    [third] = site.add_nodes(1, first=3, cpus=4, gpus=1)
    gang.admitted()
    bound = Counter(pod["spec"]["nodeName"] for pod in cluster.bound_pods(gang.name, 4))
    chosen = Counter(each["node"] for each in gang.get()["placement"])
    assert bound == chosen == {first: 1, second: 2, third: 1}
    site.add_job("next", gpus=1).until(code="resources")
    cluster.finish(gang.name, count=4)
    gang.until(state="succeeded", exit_code=0)


def test_no_pod_goes_if_others_take_a_place_after_the_cycle_chose_it(site):
    nodes, cluster = site.add_nodes(2, cpus=1), site.cluster
    cluster.controllers.kill()
    try:
        (gang := site.add_job("gang", pods=2)).admitted()
        other = others_pod(cluster, f"{site.name}-other", nodes[1])
        until(lambda: site.nodes()[nodes[1]]["cpus"] == 0)
    finally:
        cluster.controllers.start()
    gang.until(stuck=f"others' pods have taken its place on {nodes[1]}")
    assert [pod["spec"].get("nodeName") for pod in cluster.pods(gang.name)] == [None, None]
    cluster.end_pod(other)
    cluster.bound_pods(gang.name, 2)


def test_selectors_taints_cordons_and_readiness_limit_where_a_job_fits(site):
    cluster, taint = site.cluster, {"key": "team", "value": "vision", "effect": "NoSchedule"}
    [plain] = site.add_nodes(1)
    [fast] = site.add_nodes(1, {"disk": "fast"}, first=2, taints=[taint], unschedulable=True)
    selector = {"nodeSelector": {"disk": "fast"}}
    barred = site.add_job("barred", pod=selector).until(code="never_fits")
    assert "does not tolerate team=vision:NoSchedule" in barred["reason"]["message"]
    allowed = site.add_job("allowed", pod=selector | {"tolerations": [taint]})
    allowed.until(code="unavailable")
    cluster.patch(fast, {"spec": {"unschedulable": False}}, NODES)
    assert cluster.bound_pods(allowed.name)[0]["spec"]["nodeName"] == fast
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    cluster.patch(plain, not_ready, NODES, "status")
    until(lambda: site.nodes()[plain]["state"] == "down")


def test_a_namespace_gives_the_owner_and_without_one_the_pool_bounds_the_priority(new_site):
    ownerless, owned = new_site(fair_share=True), new_site(namespace_owners={"default": "admin"})
    ownerless.add_nodes(1)
    theirs = ownerless.add_job("a", priority=7)
    assert (theirs.get()["owner"], theirs.get()["priority"]) == (None, 0)
    theirs.explained("It gets priority 0, the most that it may ask for")
    ownerless.cluster.finish(theirs.name)
    theirs.until(state="succeeded")
    ours = owned.add_job("b", priority=7).get()
    assert (ours["owner"], ours["priority"]) == ("admin", 7)


def test_a_bad_annotation_holds_it_and_a_correction_lets_it_go(site):
    site.add_nodes(1)
    typo = site.add_workflow("typo", cpus="two")
    assert "shunter/cpus, 'two' is no quantity" in typo.explained("cannot be admitted", WORKFLOWS)
    site.service.post(f"jobs/{typo.id}/release/")
    typo.until(held=True, state="queued")
    site.cluster.patch(typo.name, {"metadata": {"annotations": {"shunter/cpus": "2"}}}, WORKFLOWS)
    typo.admitted(WORKFLOWS)
    typo.until(cpus=2, sized_by="its annotations, and else its largest step")


def test_one_that_was_not_suspended_holds_its_room_is_flagged_and_can_be_queued(site):
    site.add_nodes(1, {"own": site.name}, cpus=2)
    on_ours = {"nodeSelector": {"own": site.name}}
    jumper = site.add_job("jumper", cpus=2, pod=on_ours, spec={"suspend": False})
    jumper.until(state="running", unqueued=True, placement=[{"node": f"{site.name}-1", "gpus": []}])
    (waiting := site.add_job("waiting", priority=1)).until(code="resources", blocked_by=[jumper.id])
    jumper.explained("runs without having been admitted")
    site.cluster.patch(jumper.name, {"spec": {"suspend": True}})
    site.cluster.let_pods_go(jumper.name)
    waiting.admitted()
    jumper.until(state="queued", unqueued=False, held=False)


def test_a_name_that_is_used_again_is_another_job(site):
    first = site.add_job("twice")
    site.cluster.delete(first.name)
    second = site.add_job("twice")
    first.until(state="cancelled", cause="external")
    site.add_nodes(1)
    assert second.admitted()["metadata"]["annotations"]["shunter/job"] == str(second.id)


def test_an_unchanged_queue_writes_nothing(site):
    site.add_nodes(1, cpus=1)
    site.add_job("holder", spec={"activeDeadlineSeconds": 3600}).explained("Admitted")
    (waiting := site.add_job("waiting")).until(code="resources")
    waiting.explained("Expected")
    before = site.cluster.get(waiting.name), site.cluster.events(waiting.name)
    time.sleep(3)
    assert (site.cluster.get(waiting.name), site.cluster.events(waiting.name)) == before


def test_the_connection_names_what_is_missing_and_mends_itself(new_site, control_plane, service):
    control_plane.kubectl("create", "namespace", "closed")
    site = new_site(namespaces=["default", "closed"])
    path = f"pools/{site.name}/connection/"
    link = until(lambda: (found := service.get(path))["error"] and found)
    assert "create jobs.batch in closed" in link["missing"]
    assert "create jobs.batch in default" in link["granted"]
    page = service.sign_in("admin", service.password).get(f"/{path}").text
    assert "get pods/log in closed" in page
    binding = ["--clusterrole=shunter-admission", "--serviceaccount=shunter:shunter"]
    control_plane.kubectl("create", "rolebinding", "shunter", "--namespace=closed", *binding)
    until(lambda: not site.paused())
    assert (service.get(path)["missing"], service.get(path)["has_workflows"]) == ([], True)
