"""Draining with a reason, and what a lease's holder gets from its rigs and may do to them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from scheduler.models import Attempt, Node, Pool
from scheduler.services import cycles, jobs, nodes, pools, quarantine
from scheduler.services.locks import lock_pools
from tests.scheduler.builders import (
    FakeNode,
    fresh,
    lease_pool,
    listened,
    silence,
    submit,
    time_passes,
)
from tests.scheduler.test_locking import someone_waits
from tests.support.api import Api
from tests.support.waiting import until

pytestmark = pytest.mark.django_db
ADDRESS = {"address": "192.0.2.7"}


@pytest.fixture
def rigs(admin):
    return lease_pool(admin, "rigs", "r[1-2]", attributes=ADDRESS)


@pytest.fixture
def resetting(rigs, admin):
    return pools.change(rigs, by=admin, reset_s=300)


def drained():
    return dict(Node.objects.filter(drained=True).values_list("name", "drain_reason"))


def test_a_drain_has_a_reason_until_the_node_is_resumed(rigs, admin):
    api, path = Api(admin), f"nodes/{rigs.nodes.first().pk}"
    assert (
        api.post(f"{path}/drain/", {"reason": "Fan\nnoise"}).json()["drain_reason"] == "Fan\nnoise"
    )
    assert api.post(f"{path}/drain/").json()["drain_reason"] == "Fan\nnoise"
    assert api.post(f"{path}/drain/", {"reason": "Dust"}).json()["drain_reason"] == "Dust"
    assert api.post(f"{path}/drain/", {"reason": "x" * 2001}).status_code == 400
    resumed = api.post(f"{path}/resume/").json()
    assert (resumed["drained"], resumed["drain_reason"]) == (False, "")
    assert resumed["resumed_at"]


def test_only_admins_and_the_current_holder_see_attributes(rigs, admin, owner, outsider):
    def seen_by(user):
        listed = [each["attributes"] for each in Api(user).get("nodes/").json()["results"]]
        return listed, Api(user).get(f"jobs/{job.pk}/").json()["node_attributes"]

    job = submit(rigs, owner)
    assert seen_by(admin) == ([ADDRESS, ADDRESS], {"r1": ADDRESS})
    assert seen_by(owner) == ([ADDRESS, None], {"r1": ADDRESS})
    assert seen_by(outsider) == ([None, None], None)
    jobs.finish(job, by=owner)
    assert seen_by(owner) == ([None, None], None)


def test_a_change_of_attributes_is_checked_and_leaves_no_value_in_an_event(rigs, admin):
    rig = rigs.nodes.first()
    assert Api(admin).patch(f"nodes/{rig.pk}/", {"attributes": {"a b": "1"}}).status_code == 400
    Api(admin).patch(f"nodes/{rig.pk}/", {"attributes": {"pin": "4711"}})
    assert fresh(rig).attributes == {"pin": "4711"}
    assert [str(each) for each in rig.events.all()] == ["Node changed: its attributes"]


def test_a_holder_reports_its_rig_and_the_next_lease_goes_elsewhere(rigs, owner):
    job = submit(rigs, owner)
    answer = Api(owner).post(f"jobs/{job.pk}/broken/", {"reason": "No boot"})
    assert answer.json()["state"] == "running"
    assert drained() == {"r1": f"Reported as broken by owner (job {job.pk}): No boot"}
    jobs.finish(job, by=owner)
    assert submit(rigs, owner).placement[0].node_name == "r2"


def test_a_report_must_name_a_rig_that_was_held_lately(rigs, owner):
    def report(job, *names):
        return (
            Api(owner).post(f"jobs/{job.pk}/broken/", {"reason": "x", "nodes": names}).status_code
        )

    both, waiting = submit(rigs, owner, nodes=2), submit(rigs, owner)
    assert (report(both), report(both, "r1", "r3"), report(waiting)) == (400, 400, 409)
    jobs.finish(both, by=owner)
    assert report(both, "r2") == 200
    time_passes(hours=1)
    assert report(both, "r1") == 409
    assert drained().keys() == {"r2"}


def test_a_job_on_a_worker_cannot_drain_its_node(farm, node, owner):
    job = submit(farm, owner)
    assert Api(owner).post(f"jobs/{job.pk}/broken/", {"reason": "x"}).status_code == 409


def test_a_private_pool_does_not_say_who_reported(rigs, admin, owner, outsider):
    job = submit(pools.change(rigs, by=admin, private=True, reset_s=60), owner)
    Api(owner).post(f"jobs/{job.pk}/broken/", {"reason": "No boot"})
    jobs.finish(job, by=owner)
    Api(owner).post(f"nodes/{rigs.nodes.first().pk}/ready/")
    for path in ("nodes/", "events/"):
        text = Api(outsider).get(path).content.decode()
        assert ("No boot" in text, "owner" in text) == (True, False)


@pytest.mark.parametrize("ending", ["finish", "cancel", "expiry"])
def test_however_a_lease_ends_its_rig_is_reset(resetting, owner, ending):
    job = submit(resetting, owner, nodelist="r1")
    waiting = submit(resetting, owner, nodelist="r1")
    if ending == "expiry":
        listened(10_000)
        silence(1000)
        jobs.renew(waiting, by=owner)
        resetting.kind.tick()
    else:
        getattr(jobs, ending)(job, by=owner)
    cycles.run(resetting.pk)
    rig = Node.objects.get(resetting_until__gt=timezone.now() + timedelta(seconds=290))
    assert (rig.name, fresh(waiting).state) == ("r1", "queued")


def test_the_last_holder_ends_a_reset_early(resetting, owner, outsider):
    jobs.finish(submit(resetting, owner), by=owner)
    waiting, path = submit(resetting, outsider, nodelist="r1"), f"nodes/{Node.objects.first().pk}/"
    assert Api(outsider).post(f"{path}ready/").status_code == 403
    assert Api(outsider).get(path).json()["resetting_until"]
    assert Api(owner).post(f"{path}ready/").json()["resetting_until"] is None
    cycles.run(resetting.pk)
    assert fresh(waiting).is_running


def test_whole_rigs_of_different_sizes_are_not_shared(admin, owner):
    pool = lease_pool(admin, "mixed", "small", cpus=2)
    nodes.add(by=admin, pool=pool, name="large", cpus=8, gpus=2)
    first, second = (submit(pool, owner, exclusive=True, nodelist=n) for n in ("large", "small"))
    assert [(job.state, job.cpus, job.gpus) for job in (first, second)] == [
        ("running", 8, 2),
        ("running", 2, 0),
    ]
    assert submit(pool, owner).is_queued


def test_jobs_are_found_by_their_metadata_unless_the_pool_is_private(rigs, owner, outsider):
    def found(user, pair):
        return [job["id"] for job in Api(user).get("jobs/", {"meta": pair}).json()["results"]]

    job = submit(rigs, owner, metadata={"run": "12", "isnull": "true", "a__b": "x=y"})
    submit(rigs, owner, metadata={"run": "120"})
    assert [found(outsider, pair) for pair in ("run=12", "isnull=true", "a__b=x=y")] == [
        [job.pk]
    ] * 3
    assert Api(owner).get("jobs/?meta=run").status_code == 400
    Pool.objects.update(private=True)
    assert (found(owner, "run=12"), found(outsider, "run=12")) == ([job.pk], [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time")
class TestLocks:
    def apart(self, work):
        try:
            return work()
        finally:
            connection.close()

    def test_a_drain_does_not_deadlock_with_the_end_of_a_lease(self, resetting, admin, owner):
        job, rig = submit(resetting, owner), resetting.nodes.first()
        with ThreadPoolExecutor() as other:
            with transaction.atomic():
                lock_pools(resetting.pk)
                draining = other.submit(self.apart, lambda: nodes.drain(rig, by=admin))
                until(someone_waits, "the drain to wait")
                jobs.finish(job, by=owner)
            draining.result()
        assert (fresh(rig).drained, fresh(rig).is_resetting) == (True, True)

    def test_two_reviews_at_once_keep_to_the_cap(self, farm, owner):
        workers = {name: FakeNode(farm, name) for name in "abc"}
        for name, command in [("a", "x"), ("c", "x"), ("b", "y"), ("c", "y")] * 3:
            job = submit(farm, owner, command=command, nodelist=name)
            workers[name].sync(workers[name].ended(job, "succeeded" if name == "c" else "failed"))
        Pool.objects.update(quarantine=True)
        Node.objects.exclude(name="c").update(
            suspect=True
        )  # So only the cap needs the pool's lock.
        farm, ended = fresh(farm), [list(Attempt.objects.filter(node_name=n)) for n in "ab"]
        with ThreadPoolExecutor() as others:
            with transaction.atomic():
                lock_pools(farm.pk)
                reviews = [
                    others.submit(self.apart, lambda own=own: quarantine.review_endings(farm, own))
                    for own in ended
                ]
                until(lambda: someone_waits() == 2, "both reviews to wait")
            assert [each.result() for each in reviews] == [None, None]
        assert Node.objects.filter(quarantined=True).count() == 1
