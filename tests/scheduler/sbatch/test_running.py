"""A script that runs once: its nodes' specs, its ending, and what it and its owner can do to it."""

import pytest

from scheduler.models import Job
from scheduler.services import cycles
from tests.scheduler.builders import assert_histories_are_whole, fresh, queue, worker_pool
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def started(sbatch, farm, nodes):
    """A job on n1 and n2, and the specs that they got."""
    job = Job.objects.get(pk=sbatch("-w n[1-2] -n4 --signal=B:USR1@5").json()["id"])
    cycles.run(farm.pk)
    specs = [node.sync()[0]["spec"] for node in nodes[:2]]
    for node in nodes[:2]:
        node.sync(node.runs(job))
    return fresh(job), specs


def test_only_the_first_node_gets_the_script_and_both_the_secret(started):
    _, (first, second) = started
    assert (first["only_holds"], second["only_holds"], second["script"]) == (False, True, "")
    assert ("files" in first, "files" in second) == (True, False)
    assert first["allocation"]["secret"] == second["allocation"]["secret"]
    assert first["env"]["SLURM_TASKS_PER_NODE"] == "2(x2)"


def test_the_nodes_learn_of_each_other_once_both_listen(started, nodes):
    (job, _), (one, two, _) = started, nodes
    assert one.sync(one.runs(job) | {"step_port": 1001})[0]["instructions"] == []
    two.sync(two.runs(job) | {"step_port": 1002})
    for _ in range(2):  # Until the node says that it has it.
        [instruction] = one.sync(one.runs(job) | {"step_port": 1001})[0]["instructions"]
    assert instruction["peers"] == [["n1.lab", 1001], ["n2.lab", 1002]]
    assert one.sync(one.runs(job) | {"instructions": [instruction["id"]]})[0]["instructions"] == []


@pytest.mark.parametrize(("outcome", "code"), [("succeeded", 0), ("failed", 3)])
def test_it_ends_as_its_script_did_once_the_other_node_is_free(started, nodes, outcome, code):
    (job, _), (one, two, _) = started, nodes
    one.sync(one.ended(job, outcome, code))
    assert (fresh(job).state, two.sync(two.runs(job))[0]["stop"]) == ("running", True)
    two.sync(two.ended(job, "cancelled", None))
    assert (fresh(job).state, fresh(job).exit_code, fresh(job).cause) == (outcome, code, "exited")


def test_a_requeue_gives_another_try_however_the_script_then_exits(started, nodes, owner):
    job, _ = started
    assert Api(owner).post(f"jobs/{job.pk}/requeue/").status_code == 200
    nodes[0].sync(nodes[0].ended(job, "failed", 1))
    nodes[1].sync(nodes[1].ended(job, "cancelled", None))
    cycles.run(job.pool_id)
    assert nodes[0].sync()[0]["spec"]["env"]["SLURM_RESTART_COUNT"] == "1"
    assert_histories_are_whole()


def test_a_cancel_wins_over_a_requeue(started, nodes, owner):
    job, _ = started
    for action in ("requeue", "cancel"):
        Api(owner).post(f"jobs/{job.pk}/{action}/")
    for node in nodes[:2]:
        node.sync(node.ended(job, "cancelled", None))
    assert (fresh(job).state, fresh(job).final) == ("cancelled", True)


def test_no_requeue_is_kept(sbatch, farm, owner):
    job = sbatch("--no-requeue").json()["id"]
    cycles.run(farm.pk)
    assert "--no-requeue" in Api(owner).post(f"jobs/{job}/requeue/").json()["detail"]


def test_a_signal_reaches_each_node_and_an_old_worker_is_an_error(started, nodes, owner):
    job, _ = started
    Api(owner).post(f"jobs/{job.pk}/signal/", {"signal": "usr1", "to": "steps"})
    for node in nodes[:2]:
        assert node.sync(node.runs(job))[0]["instructions"][0]["signal"] == [10, "steps"]
    nodes[1].sync(nodes[1].runs(job), runs_steps=False)
    assert "too old" in Api(owner).post(f"jobs/{job.pk}/signal/", {"signal": "1"}).json()["detail"]


def test_a_jobs_token_acts_as_its_owner_in_its_pool_while_it_runs(started, nodes, owner, admin):
    (job, specs), elsewhere = started, queue(worker_pool(admin, "other"), owner)
    owner.is_superuser = True
    owner.save()
    api = Api(specs[0]["allocation"]["token"])

    assert api.get("me/").json().items() >= {("username", "owner"), ("is_admin", False)}
    assert api.post("jobs/", {"pool": "farm", "command": "true"}).status_code == 201
    assert api.post("jobs/", {"pool": "other", "command": "true"}).status_code == 403
    assert api.post(f"jobs/{elsewhere.pk}/cancel/").status_code == 404
    assert api.post("pools/farm/join-token/").status_code == 403
    assert api.get("datasets/").status_code == 401
    assert Api(specs[0]["allocation"]["token"][:-1] + "x").get("me/").status_code == 401
    nodes[0].sync(nodes[0].ended(job))
    assert api.get("me/").status_code == 401
