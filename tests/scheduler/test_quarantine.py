"""Quarantine, through real cycles, in a pool of workers and in one of leases."""

import pytest

from scheduler.models import Attempt, Event, EventKind, Job, Pool
from scheduler.services import cycles, jobs, nodes, pools, quarantine
from tests.scheduler.builders import FakeNode, fresh, lease_pool, queue, time_passes, worker_pool

pytestmark = pytest.mark.django_db


class Site:
    """A pool with quarantine on, whose jobs end as a test says."""

    def __init__(self, admin, executor, committing, names=("a", "b"), cpus=1):
        self.admin, self.committing, self.workers = admin, committing, {}
        if executor == "lease":
            pool = lease_pool(admin, "site", ",".join(names), cpus=cpus)
        else:
            pool = worker_pool(admin, "site")
            self.workers = {name: FakeNode(pool, name, cpus=cpus) for name in names}
        self.pool = pools.change(pool, by=admin, quarantine=True)

    def queue(self, by, kind="test", **fields):
        what = {"command": kind} if self.workers else {"name": f"{kind}-{Job.objects.count()}"}
        return queue(self.pool, by, **what, **fields)

    def start(self, by, kind="test", **fields):
        job = self.queue(by, kind, **fields)
        cycles.run(self.pool.pk)
        return job

    def end(self, job, *, fails):
        with self.committing(execute=True):
            if worker := self.workers.get(job.attempts.last().node_name):
                worker.sync(worker.ended(job, "failed" if fails else "succeeded", int(fails)))
            else:
                jobs.finish(fresh(job), by=job.owner, exit_code=int(fails))

    def run(self, by, on, kind="test", *, fails, times=1):
        for _ in range(times):
            self.end(self.start(by, kind, nodelist=on), fails=fails)

    def work_off(self, broken):
        """Run the queue, in which every job on a broken node fails and every other succeeds."""
        while True:
            cycles.run(self.pool.pk)
            if not (running := list(Attempt.objects.open())):
                break
            for attempt in running:
                self.end(attempt.job, fails=attempt.node_name in broken)

    def having(self, condition):
        return [node.name for node in self.pool.nodes.filter(**{condition: True})]


@pytest.fixture(params=["worker", "lease"])
def new_site(request, admin, django_capture_on_commit_callbacks, monkeypatch):
    monkeypatch.setattr("core.broker.send", lambda *args, **kwargs: None)
    return lambda **shape: Site(admin, request.param, django_capture_on_commit_callbacks, **shape)


@pytest.fixture
def site(new_site):
    return new_site()


def failed():
    return list(Job.objects.filter(state="failed").order_by("pk").values_list("pk", flat=True))


@pytest.mark.parametrize("users", [1, 2])
def test_a_node_that_fails_everything_is_out_within_five_jobs_one_at_a_time(
    site, owner, outsider, users
):
    for number in range(5):
        site.queue([owner, outsider][number % users])
        site.work_off(broken="a")
    node = site.pool.nodes.get(name="a")
    assert (node.drained, node.quarantined) == (True, True)
    assert node.drain_reason.startswith(f"Quarantined: job {failed()[0]}, job {failed()[1]}")
    assert "test" not in node.drain_reason


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_node_that_fails_everything_is_out_within_five_jobs_many_at_once(new_site, owner, cpus):
    site = new_site(cpus=cpus)
    for _ in range(12):
        site.queue(owner)
    site.work_off(broken="a")
    assert site.having("quarantined") == ["a"]
    assert 3 <= len(failed()) <= 5
    assert not Job.objects.active().exists()


@pytest.mark.parametrize("at_once", [1, 9])
def test_one_users_failing_script_quarantines_nothing(site, owner, outsider, at_once):
    site.run(owner, "b", fails=False)  # Until they broke it.
    for _ in range(9 // at_once):
        for _ in range(at_once):
            site.queue(owner)
        site.work_off(broken="ab")
    site.run(outsider, "b", "other", fails=False)
    assert len(failed()) == 9
    assert site.having("drained") == []


def test_a_user_who_fixes_a_script_quarantines_nothing(site, owner):
    site.run(owner, "a", fails=True, times=3)
    assert site.having("suspect") == ["a"]
    site.run(owner, "b", fails=False)
    assert (site.having("drained"), site.having("suspect")) == ([], [])


def test_yesterdays_successes_count_once_several_users_fail(site, owner, outsider):
    for user in (owner, outsider):
        site.run(user, "b", fails=False)
    time_passes(hours=20)
    site.run(owner, "a", fails=True, times=3)
    assert site.having("drained") == []
    site.run(outsider, "a", fails=True)
    assert site.having("quarantined") == ["a"]


def test_a_success_ends_the_streak_and_a_cancel_does_not(site, owner):
    site.run(owner, "a", fails=True, times=2)
    site.run(owner, "a", fails=False)
    site.run(owner, "a", fails=True, times=2)
    assert site.having("suspect") == []
    jobs.cancel(site.start(owner, nodelist="a"), by=owner)
    for worker in site.workers.values():
        worker.sync()
    site.run(owner, "a", fails=True)
    assert site.having("suspect") == ["a"]
    site.run(owner, "a", fails=False)
    assert site.having("suspect") == []


@pytest.mark.parametrize(("also_here", "quarantined"), [(False, ["a"]), (True, [])])
def test_a_job_that_far_outlives_the_failures_is_a_witness(new_site, owner, also_here, quarantined):
    site = new_site(cpus=2)
    site.run(owner, "a", fails=True)
    for name in "ba"[: 1 + also_here]:
        site.start(owner, nodelist=name)
    site.run(owner, "a", fails=True, times=2)
    assert site.having("drained") == []
    time_passes(minutes=5)
    site.run(owner, "a", fails=True)
    assert site.having("quarantined") == quarantined


def test_commands_that_differ_in_a_digit_are_different_kinds(site, owner):
    for _ in range(3):
        site.run(owner, "a", "exit 1", fails=True)
        site.run(owner, "b", "exit 0", fails=False)
    assert site.having("quarantined") == ([] if site.workers else ["a"])


def test_the_cap_holds_and_is_said_once(new_site, owner):
    site = new_site(names="abc")
    for name, kind in (("a", "x"), ("b", "y")):
        for _ in range(5):
            if name not in site.having("drained"):
                site.run(owner, name, kind, fails=True)
            site.run(owner, "c", kind, fails=False)
    assert (site.having("quarantined"), site.having("suspect")) == (["a"], ["a", "b"])
    [warning] = Event.objects.filter(kind=EventKind.WARNED)
    assert (warning.node.name, "at most 50%" in warning.text) == ("b", True)


def test_resuming_forgets_the_failures(site, admin, owner):
    for _ in range(3):
        site.run(owner, "a", fails=True)
        site.run(owner, "b", fails=False)
    nodes.resume(site.pool.nodes.get(quarantined=True), by=admin)
    site.run(owner, "a", fails=True)
    node = site.pool.nodes.get(name="a")
    assert (node.drained, node.drain_reason, node.quarantined, node.suspect) == (0, "", 0, 0)


def test_without_the_switch_it_costs_nothing(
    site, owner, django_assert_num_queries, django_capture_on_commit_callbacks
):
    Pool.objects.update(quarantine=False)
    site.run(owner, "a", fails=True, times=3)
    pool, ended = fresh(site.pool), list(Attempt.objects.all())
    with django_assert_num_queries(0), django_capture_on_commit_callbacks(execute=True):
        quarantine.review_after_commit(pool, ended)
    assert site.having("suspect") == []
