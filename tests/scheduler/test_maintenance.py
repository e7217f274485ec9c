from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from scheduler import tasks
from scheduler.charts.timeline import timeline
from scheduler.forecasting import history, job_forecasts
from scheduler.models import JobForecast, MaintenanceWindow
from scheduler.queries.maintenance import overlapping_jobs
from scheduler.queries.snapshots import QueueCache
from scheduler.services import cycles, maintenance
from tests.scheduler.builders import FakeNode, assert_histories_are_whole, fresh, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db
HOUR = 3600
WINDOW = {"starts_at": HOUR, "ends_at": 2 * HOUR}


def from_now(seconds):
    return (timezone.now() + timedelta(seconds=seconds)).replace(microsecond=0)


@pytest.fixture
def announce(admin):
    def create(pool, start=HOUR, end=2 * HOUR, **fields):
        times = {"starts_at": from_now(start), "ends_at": from_now(end), "reason": "new PDU"}
        return maintenance.create(by=admin, pool=pool, **times | fields)

    return create


def test_a_long_job_waits_says_until_when_and_is_passed(farm, node, owner, announce):
    window = announce(farm)
    long, short = (submit(farm, owner, time_limit_s=s) for s in (2 * HOUR, HOUR - 60))
    assert (long.reason.code, short.state) == ("maintenance", "running")
    assert "new PDU" in long.reason.message
    assert f"until {window.ends_at:%Y-%m-%d %H:%M}" in long.reason.message
    assert fresh(farm).due_at <= window.ends_at


def test_a_limit_that_fits_is_suggested(farm, node, owner, announce):
    window = announce(farm)
    job = submit(farm, owner, time_limit_s=2 * HOUR)
    job_forecasts.of(job)
    tasks.look_ahead(JobForecast.objects.get().pk)
    result = JobForecast.objects.get().result
    assert result["start"] == window.ends_at.timestamp()
    assert result["suggestions"][0]["change"] == {"time_limit_s": 55 * 60}


def test_a_plan_that_was_made_before_the_window_starts_nothing(farm, node, owner, announce):
    job = queue(farm, owner)
    plan = cycles.make_plan(fresh(farm))
    announce(farm)
    with pytest.raises(cycles.StalePlan):
        cycles.commit(plan)
    assert fresh(job).is_queued


def test_a_window_for_the_pool_covers_a_node_that_joins_later(farm, node, owner, announce):
    cache = QueueCache()
    announce(farm)
    job = queue(farm, owner)
    cycles.run(farm.pk, cache)
    FakeNode(farm, "n2")
    cycles.run(farm.pk, cache)
    assert fresh(job).reason.code == "maintenance"


@pytest.mark.parametrize("start", [-60, HOUR])
def test_calling_it_off_lets_jobs_start(farm, node, owner, admin, announce, start):
    cache, window, job = QueueCache(), announce(farm, start), queue(farm, owner)
    cycles.run(farm.pk, cache)
    maintenance.call_off(window, by=admin)
    cycles.run(farm.pk, cache)
    assert fresh(job).is_running
    assert MaintenanceWindow.objects.exists() == (start < 0)


def test_only_the_jobs_on_its_nodes_that_would_still_run_overlap_it(farm, node, owner, announce):
    _, long = (submit(farm, owner, time_limit_s=s) for s in (60, None))
    FakeNode(farm, "n2")
    submit(farm, owner)
    assert overlapping_jobs(announce(farm, nodes="n1")) == [long.pk]


@pytest.mark.parametrize(
    ("stop_jobs", "start", "is_stopped"),
    [(False, 0, False), (True, HOUR, False), (True, 100, True)],
)
def test_jobs_are_stopped_only_if_asked_and_only_a_grace_ahead(
    farm, node, owner, announce, stop_jobs, start, is_stopped
):
    node.start(job := submit(farm, owner))
    announce(farm, start, stop_jobs=stop_jobs)
    tasks.tick()
    tasks.tick()
    [order] = node.sync(node.runs(job))
    assert order["stop"] == is_stopped
    assert job.events.filter(kind="stopping").count() == is_stopped
    if is_stopped:
        assert order["stop_with"] == {"signal": 15, "grace_s": 120}
        node.sync(node.ended(job, "cancelled", 143))
        cycles.run(farm.pk)
        assert (fresh(job).state, fresh(job).reason.code) == ("queued", "maintenance")
        assert_histories_are_whole()


def test_a_job_that_may_not_be_requeued_ends(farm, node, owner, announce):
    node.start(job := submit(farm, owner, sbatch={"no-requeue": ""}))
    announce(farm, 0, stop_jobs=True)
    tasks.tick()
    node.sync(node.ended(job, "cancelled", 143))
    assert (fresh(job).final, fresh(job).cause) == (True, "maintenance")


def test_a_lease_is_ended_when_the_window_begins(lab, owner, admin, announce):
    lease, window = submit(lab, owner), announce(lab, 60, stop_jobs=True)
    tasks.tick()
    assert fresh(lease).is_running
    maintenance.change(window, by=admin, starts_at=from_now(0))
    tasks.tick()
    assert (fresh(lease).state, fresh(lease).cause) == ("cancelled", "maintenance")


def test_in_a_replay_a_window_bars_only_jobs_that_started_after_it_was_announced(
    farm, node, owner, announce
):
    node.sync(node.ended(submit(farm, owner)))
    window = announce(farm)
    [claim] = history.workload(farm, 1)[0].machine.claims
    assert claim.made_at == window.created_at.timestamp()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"end": HOUR}, "must end after it starts"),
        ({"start": -20, "end": -10}, "has passed"),
        ({"nodes": "n[1-3]"}, "no node called n2 and n3"),
        ({"nodes": ","}, "no node called"),
        ({"nodes": "n["}, "nodes"),
        ({"reason": ""}, "reason"),
        ({"end": 11 * 366 * 24 * HOUR}, "ten years"),
    ],
)
def test_a_bad_window_is_refused(farm, node, announce, fields, words):
    with pytest.raises(ValidationError, match=words):
        announce(farm, **fields)


def test_only_an_admin_may_announce_one(farm, owner):
    with pytest.raises(PermissionDenied):
        maintenance.create(by=owner, pool=farm, starts_at=from_now(1), ends_at=from_now(9))


def test_the_api_lists_who_is_in_the_way_and_the_window_can_be_moved(farm, node, owner, admin):
    job, api = submit(farm, owner, time_limit_s=2 * HOUR), Api(admin)
    times = {"starts_at": from_now(HOUR), "ends_at": from_now(9 * HOUR)}
    made = api.post("maintenance-windows/", {"pool": "farm", "reason": "new PDU", **times})
    assert (made.status_code, made.json()["overlapping_jobs"]) == (201, [job.pk])
    path = f"maintenance-windows/{made.json()['id']}/"
    assert api.patch(path, {"starts_at": from_now(3 * HOUR)}).json()["overlapping_jobs"] == []
    assert api.patch(path, {"ends_at": from_now(HOUR)}).status_code == 400
    counts = [api.get(f"maintenance-windows/?over={x}").json()["count"] for x in (False, True)]
    assert counts == [1, 0]
    assert api.get("events/?kind=maintenance").json()["count"] == 2


def test_an_admin_announces_it_on_a_page_and_everyone_sees_it(farm, node, owner, admin, browse):
    running, waiting = submit(farm, owner, cpus=2, time_limit_s=2 * HOUR), submit(farm, owner)
    form = {name: f"{from_now(s):%Y-%m-%dT%H:%M}" for name, s in WINDOW.items()}
    page = browse(admin).post(
        "/pools/farm/maintenance/new/", form | {"reason": "new PDU"}, follow=True
    )
    assert "1 running job, which will not be stopped" in page.text
    assert "1 queued job cannot start on its nodes" in page.text
    for path in ("/", "/pools/farm/", "/submit/", waiting.get_absolute_url()):
        assert "new PDU" in browse(owner).get(path).text
    [_, band] = timeline(farm, owner, 1).figure["layout"]["shapes"]
    assert (band["x1"] - band["x0"], running.is_running) == (pytest.approx(60), True)
