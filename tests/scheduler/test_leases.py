from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler import executors
from scheduler.models import Job
from scheduler.services import cycles, jobs, pools
from tests.scheduler.builders import fresh, lease_pool, listened, silence, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def granted(lab, owner):
    return submit(lab, owner, cpus=4)


@pytest.fixture
def waiting(granted, lab, owner):
    return submit(lab, owner, cpus=4)


@pytest.mark.parametrize(("body", "state"), [(None, "succeeded"), ({"exit_code": 2}, "failed")])
def test_finishing_gives_the_resources_to_the_next(granted, waiting, lab, owner, body, state):
    for _ in range(2):
        assert Api(owner).post(f"jobs/{granted.pk}/finish/", body).json()["state"] == state
    cycles.run(lab.pk)
    assert fresh(waiting).state == "running"


def test_finishing_a_lease_that_still_waits_withdraws_it(waiting, owner):
    assert Api(owner).post(f"jobs/{waiting.pk}/finish/").json()["state"] == "cancelled"


def test_cancelling_takes_a_lease_back_at_once(granted, admin):
    assert Api(admin).post(f"jobs/{granted.pk}/cancel/").json()["state"] == "cancelled"
    assert not granted.attempts.open()


def test_a_lease_that_is_not_renewed_is_reclaimed_granted_or_waiting(granted, waiting, owner):
    listened(10_000)
    silence(601)
    executors.get("lease").tick()
    assert [fresh(job).state for job in (granted, waiting)] == ["lost", "lost"]
    assert not granted.attempts.open()
    response = Api(owner).post(f"jobs/{granted.pk}/renew/")
    assert response.status_code == 409
    assert "did not renew it for 10 min" in response.json()["detail"]
    assert Api(owner).post(f"jobs/{granted.pk}/finish/").status_code == 409


def test_renewing_keeps_a_lease_granted_or_waiting(granted, waiting, owner):
    silence(601)
    for job in (granted, waiting):
        assert Api(owner).post(f"jobs/{job.pk}/renew/").json()["lease_expires_at"]
    listened(10_000)
    executors.get("lease").tick()
    assert [fresh(job).state for job in (granted, waiting)] == ["running", "queued"]


def test_after_an_outage_a_lease_gets_a_whole_lifetime(granted):
    silence(5000)
    listened(599)
    executors.get("lease").tick()
    assert fresh(granted).state == "running"


@pytest.mark.parametrize("ttl_s", [None, 60])
def test_a_new_lifetime_or_none_reclaims_nothing_at_once(granted, lab, admin, ttl_s):
    silence(500)
    pools.change(lab, by=admin, lease_ttl_s=ttl_s)
    listened(10_000)
    executors.get("lease").tick()
    assert fresh(granted).state == "running"


def test_a_lease_that_moves_gets_the_new_pools_whole_lifetime(waiting, admin, owner):
    silence(5000)
    jobs.change(waiting, by=owner, pool=lease_pool(admin, "other"))
    listened(10_000)
    executors.get("lease").tick()
    assert fresh(waiting).state == "queued"


def test_a_lease_ends_at_its_time_limit(lab, owner):
    short, long = submit(lab, owner, time_limit_s=60), submit(lab, owner, time_limit_s=90)
    Job.objects.update(started_at=timezone.now() - timedelta(seconds=61))
    executors.get("lease").tick()
    assert (fresh(short).state, fresh(long).state) == ("timeout", "running")


@pytest.mark.parametrize("call", ["renew", "finish"])
def test_a_workers_job_is_not_a_lease(farm, node, owner, call):
    response = Api(owner).post(f"jobs/{submit(farm, owner).pk}/{call}/")
    assert (response.status_code, "not a lease" in response.text) == (409, True)
