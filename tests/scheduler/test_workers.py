"""The server's side of the node protocol."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from core.errors import Conflict
from scheduler.models import Attempt, Event, Job, JoinToken, UnixAccount
from scheduler.services import cycles, jobs, membership, nodes, pools, reruns
from tests.scheduler.builders import (
    FakeNode,
    fresh,
    listened,
    queue,
    silence,
    submit,
    warnings_in,
    worker_pool,
)
from tests.support.api import Api

pytestmark = pytest.mark.django_db
HARDWARE = {"cpus": 8, "memory_mb": 64, "gpus": 1, "is_root": False}


def join(secret, pool="farm", name="n2"):
    return Api(secret).post("node/join/", {"pool": pool, "name": name, "hardware": HARDWARE})


def test_a_join_token_buys_a_node_token_for_its_own_pool_only(farm, admin):
    _, secret = pools.issue_join_token(farm, by=admin)
    worker_pool(admin, "other")
    assert join(secret, pool="other").status_code == 403
    token = join(secret).json()["token"]
    node = membership.node_with(token)
    assert (node.name, node.cpus, node.gpus, node.state) == ("n2", 8, 1, "down")
    assert [Api(each).get("jobs/").status_code for each in (secret, token)] == [401, 401]


def test_joining_needs_a_current_join_token_or_an_admin(farm, lab, admin, owner):
    _, secret = pools.issue_join_token(farm, by=admin)
    JoinToken.objects.update(expires_at=timezone.now())
    assert [join(who).status_code for who in (secret, owner, admin)] == [401, 403, 201]
    assert "lease pool" in join(admin, pool="lab").json()["pool"][0]


def test_a_second_machine_cannot_take_the_name_of_a_node_that_is_up(node, admin):
    assert join(admin, name="n1").status_code == 409
    node.fall_silent()
    assert join(admin, name="n1").status_code == 201
    assert node.send().status_code == 401


def test_only_a_node_may_report(node, admin):
    assert Api(admin).post("node/sync/", {}).status_code == 401


def test_the_spec_is_sent_until_the_node_has_it(farm, node, owner):
    job = submit(farm, owner, command="echo hi", env={"A": "1", "SHUNTER_JOB_ID": "forged"})
    [first], [second] = node.sync(), node.sync()
    assert first == second
    assert first["spec"]["script"] == "echo hi"
    assert first["spec"]["env"].items() >= {"A": "1", "SHUNTER_JOB_ID": str(job.pk)}.items()
    assert node.sync(node.runs(job))[0]["spec"] is None


def test_a_repeated_ending_counts_once(farm, node, owner):
    job = submit(farm, owner)
    ending = node.ended(job, "failed", 3, b"oops")
    assert node.sync(ending) == node.sync(ending) == []
    assert (fresh(job).state, fresh(job).exit_code) == ("failed", 3)
    assert job.events.filter(kind="ended").count() == 1
    assert Api(owner).get(f"jobs/{job.pk}/log/").content == b"oops"


def test_the_time_of_an_ending_does_not_rest_on_the_nodes_clock(farm, node, owner):
    job = submit(farm, owner)
    job.attempts.update(started_at=timezone.now() - timedelta(hours=2))
    node.sync(node.ended(job, at=5.0), now=3605.0)
    assert (timezone.now() - fresh(job).finished_at) // timedelta(minutes=1) == 60


def test_a_node_cannot_speak_for_anothers_attempt(farm, node, owner):
    job = submit(farm, owner)
    assert FakeNode(farm, "n2").sync(node.ended(job, output=b"forged")) == []
    assert fresh(job).state == "running"


def test_a_late_report_cannot_undo_a_newer_one(farm, node, owner):
    job = submit(farm, owner)
    node.start(job)
    assert node.send(sequence=1).status_code == 409
    node.sync(node.runs(job), run="restarted", sequence=1)
    assert node.send().status_code == 409
    assert fresh(job).state == "running"


def test_a_dead_workers_late_first_report_does_not_shut_its_successor_out_for_good(node):
    node.sync(run="successor")
    node.sync(run="killed")
    assert node.send(run="successor").status_code == 409
    node.fall_silent()
    node.sync(run="successor")
    assert fresh(node.row).is_up


def test_a_cancelled_job_keeps_its_resources_until_its_processes_are_gone(farm, node, owner):
    job, waiting = submit(farm, owner, cpus=2), submit(farm, owner)
    node.start(job)
    jobs.cancel(job, by=owner)
    assert node.sync(node.runs(job))[0]["stop"]
    cycles.run(farm.pk)
    assert (fresh(job).state, fresh(waiting).state) == ("running", "queued")
    node.sync(node.ended(job, "cancelled", 143))
    cycles.run(farm.pk)
    assert (fresh(job).state, fresh(waiting).state) == ("cancelled", "running")


def test_a_job_cancelled_before_its_node_has_it_is_never_sent(farm, node, owner):
    job = submit(farm, owner)
    jobs.cancel(job, by=owner)
    assert node.sync() == []
    assert fresh(job).state == "cancelled"


def test_a_job_whose_record_has_vanished_is_lost_and_not_run_again(farm, node, owner):
    job = submit(farm, owner)
    node.start(job)
    assert node.sync() == []
    assert (fresh(job).state, fresh(job).final) == ("lost", True)


@pytest.fixture
def lost(farm, node, owner):
    job = submit(farm, owner, cpus=2)
    node.start(job)
    node.fall_silent()
    return fresh(job)


def test_a_job_on_a_silent_node_is_lost_and_the_node_gets_no_more(lost, farm, node, owner):
    assert (lost.state, fresh(node.row).state) == ("lost", "down")
    assert "n1 was silent for 1 min" in lost.detail
    assert submit(farm, owner).reason.code == "unavailable"


def test_a_lost_job_that_still_runs_gets_its_state_and_resources_back(lost, farm, node, owner):
    node.sync(node.runs(lost))
    job = fresh(lost)
    assert (job.state, job.finished_at, job.detail) == ("running", None, "")
    assert submit(farm, owner).reason.blocked_by == [lost.pk]


def test_a_lost_job_that_finished_gets_its_true_ending(lost, node):
    node.sync(node.ended(lost))
    assert (fresh(lost).state, fresh(lost).exit_code, fresh(lost).detail) == ("succeeded", 0, "")


def test_a_lost_job_that_was_cancelled_is_stopped_when_its_node_returns(lost, farm, node, owner):
    jobs.cancel(lost, by=owner)
    assert node.sync(node.runs(lost))[0]["stop"]
    assert submit(farm, owner).state == "queued"
    node.sync(node.ended(lost, "cancelled", 143))
    assert fresh(lost).state == "cancelled"
    assert not lost.attempts.open()


def test_a_lost_job_that_was_resubmitted_does_not_run_beside_its_copy(lost, node, owner):
    copy = reruns.resubmit(lost, by=owner)
    assert node.sync(node.runs(lost))[0]["stop"]
    assert (fresh(lost).state, copy.state) == ("cancelled", "queued")


def test_a_lost_job_that_its_node_never_got_is_not_started_late(farm, node, owner):
    job = submit(farm, owner)
    node.sync()
    node.fall_silent()
    assert node.sync() == []
    assert (fresh(job).state, fresh(job).final) == ("lost", True)


def test_a_job_that_its_silent_node_was_never_told_of_goes_elsewhere(farm, node, owner):
    job = submit(farm, owner)
    node.fall_silent()
    FakeNode(farm, "n2")
    cycles.run(farm.pk)
    assert [attempt.node_name for attempt in fresh(job).placement] == ["n2"]
    assert node.sync() == []


def test_silence_during_an_outage_does_not_count(farm, node, owner):
    node.start(job := submit(farm, owner))
    silence(3600)
    listened(59)
    membership.mark_silent_nodes_down()
    assert fresh(job).state == "running"
    listened(61)
    membership.mark_silent_nodes_down()
    assert fresh(job).state == "lost"


def test_a_job_on_two_nodes_stops_whole_and_ends_as_its_failing_part(farm, node, owner):
    other = FakeNode(farm, "n2")
    job = submit(farm, owner, nodes=2)
    assert other.sync()[0]["spec"]["env"]["SHUNTER_NODELIST"] == "n[1-2]"
    node.sync(node.ended(job, "failed", 7, b"one\n"))
    assert other.sync(other.runs(job))[0]["stop"]
    assert fresh(job).state == "running"
    other.sync(other.ended(job, "cancelled", 143, b"two\n"))
    assert (fresh(job).state, fresh(job).exit_code) == ("failed", 7)
    assert Api(owner).get(f"jobs/{job.pk}/log/").text == "==> n1 <==\none\n\n==> n2 <==\ntwo\n"


@pytest.mark.parametrize("peer_had_finished", [True, False])
def test_a_silent_part_counts_again_unless_its_peer_was_stopped(
    farm, node, owner, peer_had_finished
):
    peer, job = FakeNode(farm, "n2"), submit(farm, owner, nodes=2)
    node.start(job)
    peer.sync(peer.ended(job) if peer_had_finished else peer.runs(job))
    node.fall_silent()
    peer.sync(peer.ended(job, "cancelled", 143))
    assert fresh(job).state == "lost"
    assert node.sync(node.runs(job))[0]["stop"] != peer_had_finished
    node.sync(node.ended(job))
    assert fresh(job).state == ("succeeded" if peer_had_finished else "lost")


def test_a_node_that_cannot_start_a_job_gets_no_more_and_the_page_says_why(
    farm, node, owner, browse
):
    job = submit(farm, owner)
    node.sync()
    node.sync(fault="No space left on device")
    assert submit(farm, owner).reason.code == "unavailable"
    assert "cannot start it yet: No space left" in browse(owner).get(job.get_absolute_url()).text


@pytest.mark.django_db(transaction=True)
def test_racing_reports_cancels_and_cycles_settle_every_job(farm, node, admin, caplog):
    def serve(fake):
        orders = []
        while Job.objects.active().exists():
            ending = {"outcome": "failed", "exit_code": 1, "signal": None, "detail": "", "at": 0}
            part = {"output": "eA==", "output_offset": 0}
            told = [part | {"id": o["id"], "ending": None if o["spec"] else ending} for o in orders]
            orders = fake.sync(*told)
            cycles.run(farm.pk)
            if fake is node and (victim := Job.objects.running().last()):
                with suppress(Conflict):
                    jobs.cancel(victim, by=admin)
        connection.close()

    fakes = [node, FakeNode(farm, "n2"), FakeNode(farm, "n3")]
    for n in range(30):
        queue(farm, admin, nodes=1 + n % 3)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(serve, fakes))
    assert not warnings_in(caplog)
    assert not Attempt.objects.open()
    assert Attempt.objects.count() == 60
    assert Event.objects.filter(kind="ended").count() == 30


def test_a_drained_node_finishes_its_jobs_and_gets_no_more(farm, node, admin):
    job = submit(farm, admin)
    nodes.drain(node.row, by=admin)
    waiting = submit(farm, admin)
    assert "n1 is drained" in waiting.reason.message
    assert [order["spec"]["job"] for order in node.sync()] == [job.pk]
    nodes.resume(node.row, by=admin)
    cycles.run(farm.pk)
    assert fresh(waiting).state == "running"


def test_a_node_reports_new_hardware(node):
    node.sync(hardware=HARDWARE)
    assert (fresh(node.row).cpus, node.row.events.last().kind) == (8, "node_changed")


@pytest.mark.parametrize(
    ("worker_is", "trusted", "submitter", "runs_as"),
    [
        ("root", False, "mapped", "alpha"),
        ("root", False, "unmapped", None),
        ("root", True, "unmapped", None),
        ("root", False, "superuser", "the worker"),
        ("plain", False, "mapped", None),
        ("plain", False, "unmapped", None),
        ("plain", True, "unmapped", "the worker"),
        ("plain", False, "superuser", "the worker"),
    ],
)
def test_whose_account_a_job_runs_as(farm, admin, owner, worker_is, trusted, submitter, runs_as):
    pools.change(farm, by=admin, trusted=trusted)
    node = FakeNode(farm, "n1", is_root=worker_is == "root")
    if submitter == "mapped":
        UnixAccount.objects.create(user=owner, name="alpha")
    job = submit(farm, admin if submitter == "superuser" else owner)
    if runs_as is None:
        assert job.reason.code == "account"
        assert "the worker's own account" in job.reason.message
    else:
        spec = node.sync()[0]["spec"]
        assert ("the worker" if spec["may_use_own_account"] else spec["account"]) == runs_as


def test_a_mapping_removed_after_the_start_does_not_leave_the_job_as_root(farm, owner):
    node = FakeNode(farm, "n1", is_root=True)
    account = UnixAccount.objects.create(user=owner, name="alpha")
    submit(farm, owner)
    account.delete()
    spec = node.sync()[0]["spec"]
    assert (spec["account"], spec["may_use_own_account"]) == ("", False)
