"""Usage for any period: its sums, who may see it, and its page, CSV and route."""

import csv
from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import Group
from django.db import transaction
from django.utils import timezone
from django.utils.html import strip_tags
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from profiling.models import ProfileRun
from scheduler.models import Attempt, Job, UsageRecord
from scheduler.queries.usage import reports, totals, tries
from scheduler.services import accounting, cycles, jobs, pools, retention
from tests.scheduler.builders import FakeNode, fresh, queue, submit, worker_pool
from tests.support.api import Api

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)
START = datetime(2026, 3, 27, 21, 10, tzinfo=UTC)
"""Two days before Paris moves its clocks."""


@pytest.fixture
def clock(monkeypatch):
    """Stands still at `clock.return_value`, for all that asks Django."""
    now = mock.Mock(return_value=START)
    monkeypatch.setattr(timezone, "datetime", type("Stopped", (datetime,), {"now": now}))
    return now


def usage(user, **asked):
    response = Api(user).get("usage/", asked)
    assert response.status_code == 200, response.content
    return response.json()


def column(user, name="cpu_hours", **asked):
    return {row["name"]: row[name] for row in usage(user, **asked)["results"] if row[name]}


def hold(pool, user, clock, hours, **size):
    job = submit(pool, user, **size)
    clock.return_value += hours * HOUR
    jobs.finish(job, by=user)
    return fresh(job)


def store(clock):
    clock.return_value += accounting.DELAY * 2
    accounting.store_due()


class Farm:
    """Two nodes whose jobs fail, are retried and are preempted. It notes each attempt's size."""

    def __init__(self, pool, admin, users, clock):
        self.pool = pools.change(pool, by=admin, preemption=True, preempt_min_runtime_s=0)
        self.admin, self.users, self.clock, self.sizes = admin, users, clock, {}
        self.nodes = [FakeNode(pool, name, gpus=2) for name in ("n1", "n2")]

    def step(self, n, minutes):
        size = {"nodes": 1 + (n % 5 == 0), "cpus": 1 + n % 2, "gpus": n % 3}
        rules = {"priority": n % 4 * 3, "preemptible": n % 4 < 3, "retries": 1}
        queue(self.pool, self.users[n % 2], **size, **rules)
        for job in Job.objects.queued().filter(try_number__gt=1):
            jobs.change(job, by=self.admin, cpus=1 + n % 2)
        cycles.run(self.pool.pk)
        for each in Attempt.objects.exclude(pk__in=self.sizes):
            self.sizes[each.pk] = {"cpu_hours": each.job.cpus, "gpu_hours": len(each.gpus)}
        for node in self.nodes:
            node.sync(*(node.runs(each.job) for each in node.row.attempts.unsettled()))
        self.clock.return_value += timedelta(minutes=minutes, seconds=n)
        for node in self.nodes:
            node.sync(*(self._report(node, each, n) for each in node.row.attempts.unsettled()))
        if n % 3 == 0:
            accounting.store_due()

    def _report(self, node, attempt, n):
        if attempt.stop_cause:
            return node.ended(attempt.job, "cancelled", 143)
        fate = (n + 3 + attempt.rank) % 5
        if fate > 1:
            return node.runs(attempt.job)
        return node.ended(attempt.job, ("succeeded", "failed")[fate], fate)

    def summed_over_attempts(self, name, group_by, since, until, zone):
        """Go through each attempt by the clock's quarters of an hour, which no midnight splits."""
        found = Counter()
        for each in Attempt.objects.select_related("job__owner"):
            at, end = max(each.started_at, since), min(each.ended_at or timezone.now(), until)
            while at < end:
                to = min(at.replace(minute=at.minute // 15 * 15, second=0) + HOUR / 4, end)
                keys = {"user": each.job.owner.username, "node": each.node_name, "pool": "farm"}
                key = keys.get(group_by, str(at.astimezone(zone).date()))
                found[key] += (to - at) / HOUR * self.sizes[each.pk][name]
                at = to
        return +found


STEPS = st.lists(st.tuples(st.integers(0, 59), st.integers(1, 900)), min_size=6, max_size=9)
ZONES = ("Europe/Paris", "Asia/Kathmandu", "America/Los_Angeles", "UTC")


def test_usage_equals_the_sum_over_attempts(farm, admin, owner, outsider, clock):
    seen = Counter()

    @settings(max_examples=6, suppress_health_check=list(HealthCheck))
    @given(STEPS, st.sampled_from(ZONES), st.integers(0, 90_000), st.integers(1, 300_000))
    def check(steps, tz, offset_s, length_s):
        with transaction.atomic():
            clock.return_value = START
            world = Farm(farm, admin, [owner, outsider], clock)
            for n, minutes in [(0, 200), (4, 500), (15, 700), *steps]:
                world.step(n, minutes)
            since, zone = START + timedelta(seconds=offset_s), ZoneInfo(tz)
            whole = datetime(2026, 1, 1, tzinfo=zone), datetime(2026, 6, 1, tzinfo=zone)
            for ends in (whole, (since, since + timedelta(seconds=length_s))):
                asked = {"since": ends[0].isoformat(), "until": ends[1].isoformat(), "tz": tz}
                for group_by in ("user", "node", "pool", "day"):
                    rows = usage(admin, group_by=group_by, **asked)["results"]
                    for name in ("cpu_hours", "gpu_hours"):
                        expected = world.summed_over_attempts(name, group_by, *ends, zone)
                        found = {row["name"]: row[name] for row in rows if row[name]}
                        assert found == pytest.approx(dict(expected))
            total = usage(admin, since="2026-01-01")["total"]
            assert total["starts"] == Attempt.objects.filter(rank=0).count()
            seen.update(Attempt.objects.filter(superseded=True).values_list("cause", flat=True))
            seen.update(stored=UsageRecord.objects.count(), open=Attempt.objects.open().count())
            transaction.set_rollback(True)

    check()
    assert all(seen[kind] for kind in ("preempted", "exited", "stored", "open")), seen


def test_totals_outlive_retention_which_waits_for_them(lab, owner, clock, settings):
    settings.SHUNTER_JOB_DAYS = 1
    hold(lab, owner, clock, 70 * 24, cpus=2, gpus=1)
    clock.return_value += 48 * HOUR
    asked = {"since": "2026-03-28", "until": "2026-05-31", "tz": "Asia/Kolkata"}
    before = column(owner, **asked)
    with mock.patch.object(accounting, "store_due"):
        retention.expire()
    assert Job.objects.exists()
    retention.expire()
    assert not Job.objects.exists()
    # It began at 02:40 there.
    assert column(owner, **asked) == before == {"owner": pytest.approx(2 * (65 * 24 - 8 / 3))}


def test_a_wait_counts_on_the_day_of_its_start(lab, owner, outsider, clock):
    holder, waiting = submit(lab, owner, cpus=4), submit(lab, outsider)
    clock.return_value += 5 * HOUR
    jobs.finish(holder, by=owner)
    cycles.run(lab.pk)
    assert fresh(waiting).is_running
    assert column(owner, "mean_wait_s", group_by="day") == {"2026-03-28": 5 * 3600}
    assert column(owner, "starts", group_by="day", tz="America/New_York") == {"2026-03-27": 2}


def test_use_is_of_the_measured_hours_and_unknown_without_a_profile(lab, owner, outsider, clock):
    job = hold(lab, owner, clock, 2, cpus=4, gpus=2)
    hold(lab, outsider, clock, 1)
    figures = {"covered_s": 3600, "cpu_time_s": 3600, "gpu_efficiency": 0.25}
    ProfileRun.objects.create(cluster="shunter", job=job.pk, started_at=START, **figures)
    store(clock)
    measured, unmeasured = usage(owner)["results"]
    assert [measured[f"cpu_hours{end}"] for end in ("", "_measured", "_used")] == [8, 4, 1]
    assert [measured[f"gpu_hours{end}"] for end in ("", "_measured", "_used")] == [4, 2, 0.5]
    assert (unmeasured["cpu_hours"], unmeasured["cpu_hours_used"]) == (1, None)


def test_a_private_pool_names_only_the_viewer(lab, admin, owner, outsider, clock, browse):
    for name, members in {"vision": [owner], "everyone": [owner, outsider]}.items():
        Group.objects.create(name=name).user_set.set(members)
    hold(lab, owner, clock, 2)
    store(clock)
    hold(lab, owner, clock, 1)
    hold(lab, outsider, clock, 5)
    assert column(outsider, group_by="group") == {"everyone": 8, "vision": 3}
    pools.change(lab, by=admin, private=True)
    assert column(outsider) == {"outsider": 5, "(anonymous)": 3}
    assert column(outsider, group_by="group") == {"everyone": 5, "(anonymous)": 3}
    assert column(admin) == {"outsider": 5, "owner": 3}
    assert "owner" not in browse(outsider).get("/usage/").text
    assert b"owner" not in browse(outsider).get("/usage/csv/").getvalue()


def test_a_job_stored_during_a_read_counts_once(lab, owner, clock, monkeypatch):
    job = hold(lab, owner, clock, 3)

    def users_after_storing():
        accounting.store([job.pk], tries.of_jobs([job.pk], timezone.now()))
        return users()

    users = reports._users_by_holder
    monkeypatch.setattr(reports, "_users_by_holder", users_after_storing)
    assert column(owner) == {"owner": 3}


def test_a_backlog_is_owned_up_to(lab, owner, clock, monkeypatch, browse):
    monkeypatch.setattr(totals, "MAX_PENDING", 1)
    for _ in range(2):
        hold(lab, owner, clock, 1)
    assert (usage(owner)["complete"], usage(owner)["notes"]) == (False, [reports.INCOMPLETE])
    assert "partial" in browse(owner).get("/usage/csv/")["Content-Disposition"]
    store(clock)
    assert (usage(owner)["complete"], column(owner)) == (True, {"owner": 2})


def test_the_page_and_its_csv_go_by_the_browsers_zone(lab, owner, clock, browse):
    client = browse(owner)
    assert "No job ran in this period" in client.get("/usage/").text
    hold(lab, owner, clock, 3, gpus=2)
    client.cookies["shunter_tz"] = "Europe/Paris"
    for group_by in reports.GroupBy:
        page = " ".join(strip_tags(client.get(f"/usage/?group_by={group_by}").text).split())
        assert "Jobs held 6 GPU-hours and 3 CPU-hours" in page
    download = client.get("/usage/csv/?group_by=day&since=2026-03-27").getvalue().decode()
    rows = {row["day"]: float(row["gpu_hours"]) for row in csv.DictReader(download.splitlines())}
    assert rows == pytest.approx({"2026-03-27": 2 * 110 / 60, "2026-03-28": 2 * 70 / 60})


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"since": "last week"}, "since"),
        ({"until": "0001-01-01"}, "until"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "since"),
        ({"tz": "../etc/passwd"}, "tz"),
        ({"pool": "nowhere"}, "pool"),
        ({"group_by": "colour"}, "group_by"),
    ],
)
def test_a_bad_parameter_is_named(owner, browse, asked, field):
    response = Api(owner).get("usage/", asked)
    assert (response.status_code, field in response.json()) == (400, True)
    page = browse(owner).get("/usage/", asked)
    assert (page.status_code, f"“{field}” cannot be used" in page.text) == (400, True)


def test_an_earlier_try_stays_with_the_pool_that_it_ran_in(farm, node, admin, owner, clock):
    job, other = submit(farm, owner, retries=1), worker_pool(admin, "other")
    node.start(job)
    clock.return_value += 2 * HOUR
    node.sync(node.ended(job, "failed", 1))
    jobs.change(fresh(job), by=owner, pool=other)
    node.row.delete()
    assert (
        column(owner, group_by="pool") == column(owner, group_by="pool", pool="farm") == {"farm": 2}
    )
    assert column(owner, pool="other") == {}
