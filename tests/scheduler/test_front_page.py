"""The front page: the user's own jobs and failures, what is free, and the first steps."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from scheduler.forecasting import pool_forecasts
from scheduler.models import Job, LikelyForecast, MaintenanceWindow
from scheduler.queries import free_capacity
from scheduler.queries.free_capacity import Free
from scheduler.services import cycles, jobs, nodes, pools, reruns
from scheduler.views import overview
from tests.scheduler.builders import fresh, lease_pool, queue, submit, time_passes

pytestmark = pytest.mark.django_db


@pytest.fixture
def front(browse):
    return lambda user: browse(user).get("/")


def listed(page):
    return [row.job for row, _ in page.context["rows"]]


def test_it_lists_only_the_users_own_jobs(lab, owner, outsider, front):
    running = submit(lab, owner, cpus=4)
    submit(lab, outsider, name="theirs")
    waiting = submit(lab, owner)
    page = front(owner)
    assert listed(page) == [running, waiting]
    assert "You have 1 job running and 1 job waiting." in page.text
    assert "theirs" not in page.text


def test_many_running_jobs_do_not_hide_one_that_waits(admin, owner, front):
    pool = lease_pool(admin, "big", cpus=20)
    *_, waiting = (queue(pool, owner) for _ in range(21))
    cycles.run(pool.pk)
    page = front(owner)
    assert listed(page)[overview.RUNNING_SHOWN :] == [waiting]
    assert "15 more</a> are running or waiting" in page.text


def test_a_job_that_has_just_succeeded_stays_for_a_while(lab, owner, front):
    jobs.finish(job := submit(lab, owner), by=owner)
    assert listed(front(owner)) == [job]
    time_passes(days=4)
    assert "You have no job in the queue" in front(owner).text


def test_a_start_is_likely_or_else_expected_and_an_edit_voids_both(lab, owner, front):
    submit(lab, owner, cpus=4, time_limit_s=7200)
    job = submit(lab, owner)
    assert "Not known" in front(owner).text
    pool_forecasts.refresh(lab)
    assert "is expected to start in 2 h" in front(owner).text
    now = timezone.now()
    starts = {job.pk: [now.timestamp() + wait_s for wait_s in (60, 600, 6000)]}
    LikelyForecast.objects.create(pool=lab, made_at=now, starts=starts)
    assert "Likely in 10 min" in front(owner).text
    jobs.change(job, by=owner, cpus=2)
    assert "Not known" in front(owner).text


def test_a_held_job_has_no_start(lab, owner, front):
    submit(lab, owner, cpus=4, time_limit_s=7200)
    job = submit(lab, owner)
    pool_forecasts.refresh(lab)
    jobs.hold(job, by=owner)
    cycles.run(lab.pk)
    assert "Not known" in front(owner).text


def test_a_failure_says_why_to_its_owner_until_it_is_run_again(farm, node, owner, outsider, front):
    job = submit(farm, owner)
    node.sync(node.ended(job, "failed", 3, b"loading\n\x1b[31mno <such> file\x1b[0m\n\n"))
    page = front(owner).text
    assert "It failed with exit code 3" in page
    assert ">no &lt;such&gt; file</pre>" in page
    assert "What failed" not in front(outsider).text
    reruns.resubmit(fresh(job), by=owner)
    assert "What failed" not in front(owner).text


def test_an_array_takes_one_row_and_one_failure(lab, owner, front):
    array = submit(lab, owner, array="1-20").array
    for job in array.jobs.running()[:2]:
        jobs.finish(job, by=owner, exit_code=1)
    jobs.finish(array.jobs.running().first(), by=owner)
    page = front(owner)
    assert (len(listed(page)), len(page.context["failures"])) == (1, 1)
    for count in ("1 running", "16 queued", "2 failed"):
        assert f">{count}</a>" in page.text


def test_only_nodes_that_can_take_a_job_count_as_free(admin, owner, front):
    pool = lease_pool(admin, "rigs", "n[1-6]", cpus=4, memory_mb=1024, gpus=2)
    submit(pool, owner, nodelist="n1", gpus=1, memory_mb=512)
    submit(pool, owner, nodelist="n2", exclusive=True)
    submit(pool, owner, nodelist="n3", cpus=4)
    nodes.drain(pool.nodes.get(name="n4"), by=admin)
    now, hour = timezone.now(), timedelta(hours=1)
    for name, start in (("n5", now), ("n6", now + hour)):
        MaintenanceWindow.objects.create(
            pool=pool, nodes=name, starts_at=start, ends_at=start + hour
        )
    assert free_capacity.of_pools([pool]) == {pool.pk: Free(7, 1536, 3, gpus_on_one_node=2)}
    assert "3 GPUs, 7 CPUs and 1.5 GB free" in front(owner).text


def test_a_full_pool_says_so(lab, owner, front):
    submit(lab, owner, cpus=4)
    assert "Nothing is free" in front(owner).text


def test_an_admins_first_steps_follow_what_is_done(admin, front):
    assert "Create one" in front(admin).text
    pool = pools.create(by=admin, name="rigs", executor="lease")
    page = front(admin).text
    assert ("Add one to rigs" in page, page.count(">Done<")) == (True, 1)
    nodes.add(by=admin, pool=pool, name="n1")
    page = front(admin).text
    assert ("/submit/?pool=rigs" in page, page.count(">Done<")) == (True, 2)
    queue(pool, admin)
    assert "First steps" not in front(admin).text


def test_a_plain_users_first_steps_are_those_that_they_may_take(admin, owner, front):
    assert "Ask an admin for a pool" in front(owner).text
    pool = pools.create(by=admin, name="rigs", executor="lease")
    assert "Ask an admin for a node" in front(owner).text
    nodes.add(by=admin, pool=pool, name="n1")
    page = front(owner).text
    assert "/submit/?pool=rigs" in page
    assert [words for words in ("Ask an admin", "Add a", "Create") if words in page] == []
    pools.change(pool, by=admin, groups=[Group.objects.create(name="vision")])
    page = front(owner).text
    assert ("Ask an admin for a pool" in page, "Members only" in page) == (True, True)
    assert not Job.objects.exists()


def test_an_array_that_has_ended_counts_its_failures_too(lab, owner, front):
    for job in submit(lab, owner, array="0-2").array.jobs.all():
        jobs.finish(job, by=owner, exit_code=int(job.array_index == 1))
    [(row, _)] = front(owner).context["rows"]
    assert row.fold.by_state == {"succeeded": 2, "failed": 1}
