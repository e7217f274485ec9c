"""Likely starts and ends in a live pool, their score, and short jobs first."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from scheduler import tasks
from scheduler.models import FirstForecast, Job, LikelyForecast
from scheduler.services import cycles, jobs, pools
from tests.scheduler.builders import fresh, submit
from tests.scheduler.test_forecasts import minutes_to
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def has_run(pool, owner, minutes, count=10, **fields):
    end = timezone.now() - timedelta(hours=1)
    fields |= {"started_at": end - timedelta(minutes=minutes), "finished_at": end, "final": True}
    Job.objects.bulk_create(
        Job(pool=pool, owner=owner, state="succeeded", **fields) for _ in range(count)
    )


def why(job):
    LikelyForecast.objects.all().delete()
    tasks.forecast()
    tasks.forecast_likely_starts()
    return Api(job.owner).get(f"jobs/{job.pk}/why/").json()


def test_history_gives_a_likely_start_and_end_and_the_pool_keeps_score(lab, owner, browse):
    holder = submit(lab, owner, name="train", cpus=4, time_limit_s=7200)
    waiting = submit(lab, owner)
    assert (why(waiting)["likely_start"], why(holder)["likely_end"]) == (None, None)
    assert "too few jobs have ended" in browse(owner).get(waiting.get_absolute_url()).text

    has_run(lab, owner, 20, name="train")
    found = why(waiting)
    assert [minutes_to(found[name]) for name in ("likely_start", "expected_start")] == [20, 120]
    assert list(map(minutes_to, found["start_range"])) == [20, 20]
    assert minutes_to(why(holder)["likely_end"]) == 20
    assert "Likely in 20 min" in browse(owner).get(waiting.get_absolute_url()).text
    assert "Likely end" in browse(owner).get(holder.get_absolute_url()).text

    FirstForecast.objects.update(made_at=timezone.now() - timedelta(minutes=30, seconds=1))
    jobs.finish(holder, by=owner)
    cycles.run(lab.pk)
    page = strip_tags(browse(owner).get(lab.get_absolute_url()).text)
    assert "likely starts were off by 10 min" in page
    assert "The range held 0%" in page


def test_unnamed_jobs_are_told_apart_by_their_command(farm, node, owner):
    has_run(farm, owner, 5, command="make test")
    has_run(farm, owner, 90, command="make train")
    holder = submit(farm, owner, command="make test", cpus=2)
    found = why(submit(farm, owner))
    assert (minutes_to(found["likely_start"]), found["expected_start"]) == (5, None)
    assert minutes_to(why(holder)["likely_end"]) == 5


def test_short_first_orders_by_past_runs_and_the_pages_agree_with_the_cycle(lab, admin, owner):
    lab = pools.change(lab, by=admin, policy="short_first", aging_cap=0)
    has_run(lab, owner, 90, name="train")
    has_run(lab, owner, 1, name="test")
    holder = submit(lab, owner, cpus=4)
    long, short = (submit(lab, owner, name=name, cpus=4) for name in ("train", "test"))
    assert [why(each)["position"] for each in (long, short)] == [2, 1]
    assert minutes_to(why(long)["guarded_at"]) == 2 * 24 * 60

    Job.objects.filter(pk=long.pk).update(queued_since=timezone.now() - timedelta(days=2))
    cycles.run(lab.pk)
    assert [why(each)["position"] for each in (long, short)] == [1, 2]
    jobs.finish(holder, by=owner)
    cycles.run(lab.pk)
    assert (fresh(long).state, fresh(short).state) == ("running", "queued")
