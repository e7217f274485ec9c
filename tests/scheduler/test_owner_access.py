"""Rights are checked again as a job starts, since they may be taken away while it waits."""

import pytest
from django.contrib.auth.models import Group, User

from scheduler.queries.snapshots import QueueCache
from scheduler.services import cycles, jobs, pools
from tests.scheduler.builders import FakeNode, fresh, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def set_active(user, is_active):
    User.objects.filter(pk=user.pk).update(is_active=is_active)


def test_a_deactivated_users_job_waits_and_blocks_nobody(lab, admin, owner):
    cache, holder = QueueCache(), submit(lab, owner, cpus=4)
    job, behind = queue(lab, admin, priority=9), queue(lab, owner)
    cycles.run(lab.pk, cache)
    set_active(admin, False)
    jobs.finish(holder, by=owner)
    cycles.run(lab.pk, cache)
    assert (fresh(job).reason.code, fresh(behind).state) == ("access", "running")
    assert "deactivated" in fresh(job).reason.message
    set_active(admin, True)
    cycles.run(lab.pk, cache)
    assert fresh(job).is_running


def test_a_held_job_of_someone_who_has_left_the_group_does_not_start(lab, admin, owner):
    (group := Group.objects.create(name="team")).user_set.add(owner)
    pools.change(lab, by=admin, groups=[group])
    job, admins = submit(lab, owner, held=True), queue(lab, admin)
    group.user_set.clear()
    jobs.release(job, by=owner)
    cycles.run(lab.pk)
    assert (fresh(job).reason.code, fresh(admins).state) == ("access", "running")


def test_a_deactivation_while_a_cycle_plans_stops_the_start(lab, owner):
    job = queue(lab, owner)
    plan = cycles.make_plan(fresh(lab))
    set_active(owner, False)
    cycles.commit(plan)
    assert fresh(job).is_queued


def test_a_superuser_who_is_deactivated_after_the_start_gets_no_root(farm, admin):
    node = FakeNode(farm, "n1", is_root=True)
    submit(farm, admin)
    set_active(admin, False)
    spec = node.sync()[0]["spec"]
    assert (spec["may_use_own_account"], "deactivated" in spec["refusal"]) == (False, True)


def test_a_job_is_not_moved_to_a_pool_in_which_it_could_not_start(lab, admin, owner):
    groups = [Group.objects.create(name="team")]
    pools.create(by=admin, name="closed", executor="lease", groups=groups)
    refusal = Api(admin).patch(f"jobs/{queue(lab, owner).pk}/", {"pool": "closed"})
    assert "none of the groups" in refusal.json()["pool"][0]
