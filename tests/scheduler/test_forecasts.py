"""Forecasts, suggestions and previews. The tests do the forecasts worker's part by hand."""

from datetime import datetime, timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from profiling.models import ProfileRun
from scheduler import tasks
from scheduler.forecasting import pool_forecasts
from scheduler.models import Forecast, JobForecast
from scheduler.services import cycles, jobs, pools
from tests.scheduler.builders import fresh, lease_pool, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db(transaction=True)
HOUR = 3600


def work():
    for job_forecast in JobForecast.objects.filter(state="queued"):
        tasks.look_ahead(job_forecast.pk)


def why(job, user=None):
    api = Api(user or job.owner)
    api.get(f"jobs/{job.pk}/why/")
    work()
    return api.get(f"jobs/{job.pk}/why/").json()


def minutes_to(moment):
    return round((datetime.fromisoformat(moment) - timezone.now()) / timedelta(minutes=1))


@pytest.fixture
def gap(lab, admin):
    """Half of the lab is free for the next 42 minutes."""
    pools.change(lab, by=admin, policy="backfill")
    submit(lab, admin, cpus=2, time_limit_s=42 * 60)
    submit(lab, admin, cpus=4, time_limit_s=HOUR)
    return lab


def test_s6_the_forecast_gives_each_waiting_job_its_start(lab, owner, browse):
    submit(lab, owner, cpus=4, time_limit_s=600)
    second, third = submit(lab, owner, cpus=4, time_limit_s=1200), submit(lab, owner, cpus=4)
    fourth = submit(lab, owner)
    tasks.forecast()
    first_looks = [Api(owner).get(f"jobs/{job.pk}/why/").json() for job in (second, third, fourth)]
    assert [minutes_to(each["expected_start"]) for each in first_looks[:2]] == [10, 30]
    assert [each["suggestions"] for each in first_looks] == [None] * 3
    assert first_looks[2]["expected_start"] is None
    assert (
        first_looks[2]["forecast_note"] == f"it waits for job {third.pk}, which has no time limit"
    )

    assert "<b>In 30 min</b>" in browse(owner).get(third.get_absolute_url()).text
    running, expected = browse(owner).get("/pools/lab/").context["timeline"].figure["data"]
    assert (len(running["x"]), [round(at) for at in expected["base"]]) == (1, [10, 30])


def test_a_forecast_is_renewed_after_a_change_and_dropped_with_the_queue(lab, owner):
    holder, job = submit(lab, owner, cpus=4, time_limit_s=600), submit(lab, owner)
    tasks.forecast()
    Forecast.objects.update(took_s=0)
    assert not pool_forecasts.is_due(Forecast.objects.get())
    jobs.change(job, by=owner, not_before=timezone.now() + timedelta(hours=2))
    assert Api(owner).get(f"jobs/{job.pk}/why/").json()["expected_start"] is None
    tasks.forecast()
    assert minutes_to(Api(owner).get(f"jobs/{job.pk}/why/").json()["expected_start"]) == 120
    for each in (job, holder):
        jobs.cancel(each, by=owner)
    tasks.forecast()
    assert not Forecast.objects.exists()


def test_a_dependency_in_another_pool_is_forecast_from_that_pools(lab, admin, owner):
    other = lease_pool(admin, "a-other")
    submit(other, owner, time_limit_s=600)
    job = submit(lab, owner, after=[submit(other, owner, time_limit_s=300).pk])
    tasks.forecast()
    assert minutes_to(why(job)["expected_start"]) == 15


def test_a_job_beyond_the_depth_is_told_so_and_still_offered_a_start_at_once(gap, owner, settings):
    settings.SHUNTER_FORECAST_DEPTH = 2
    *_, job = [submit(gap, owner, time_limit_s=HOUR) for _ in range(3)]
    tasks.forecast()
    found = why(job)
    assert (found["expected_start"], "too far back" in found["forecast_note"]) == (None, True)
    assert [each["change"] for each in found["suggestions"]] == [{"time_limit_s": 2400}]


def test_applying_a_suggestion_to_start_now_starts_the_job(gap, owner):
    job = submit(gap, owner, time_limit_s=HOUR)
    [suggestion] = why(job)["suggestions"]
    assert suggestion["message"] == "starts now with a limit of 40 minutes or less"
    Api(owner).patch(f"jobs/{job.pk}/", suggestion["change"])
    cycles.run(gap.pk)
    assert (fresh(job).state, why(job)["suggestions"]) == ("running", [])


def test_one_click_applies_a_suggestion_and_only_the_owner_sees_it(gap, owner, outsider, browse):
    why(job := submit(gap, owner))
    action = f"/jobs/{job.pk}/apply/?time_limit_s=2400"
    assert action not in browse(outsider).get(job.get_absolute_url()).text
    assert browse(outsider).post(action).status_code == 403
    assert action in browse(owner).get(job.get_absolute_url()).text
    browse(owner).post(action)
    assert fresh(job).time_limit_s == 2400


def test_suggestions_for_a_job_as_it_was_or_from_long_ago_are_withheld(gap, owner):
    job, api = submit(gap, owner), Api(owner)
    assert why(job)["suggestions"]
    JobForecast.objects.update(made_at=timezone.now() - timedelta(minutes=2))
    assert api.get(f"jobs/{job.pk}/why/").json()["suggestions"] is None
    work()
    jobs.change(job, by=owner, cpus=4)
    assert api.get(f"jobs/{job.pk}/why/").json()["suggestions"] is None


def test_only_pools_that_the_owner_may_move_it_to_are_offered(lab, admin, owner):
    submit(lab, owner, cpus=4)
    job = submit(lab, owner, priority=5, time_limit_s=HOUR)
    closed = {"groups": [Group.objects.create(name="others")]}
    rules = {
        "open": {},
        "closed": closed,
        "low": {"max_priority": 1},
        "short": {"max_time_limit_s": 9},
    }
    for name, settings in rules.items():
        pools.change(lease_pool(admin, name), by=admin, **settings)
    assert [each["change"] for each in why(job, admin)["suggestions"]] == [{"pool": "open"}]


def test_the_request_that_the_same_jobs_profile_advises_is_offered(farm, node, owner, home):
    node.sync(node.ended(earlier := submit(farm, owner, name="train", memory_mb=1000)))
    use = {"peak_memory_kib": 100 * 1024, "covered_s": 600, "samples": 600}
    ProfileRun.objects.filter(job=earlier.pk).update(**use)
    submit(farm, owner, memory_mb=500)
    job, unlike = (submit(farm, owner, name=name, memory_mb=1000) for name in ("train", "other"))
    assert "as its last profile advises" in why(job)["suggestions"][-1]["message"]
    assert "profile" not in str(why(unlike)["suggestions"])


def test_a_preview_submits_nothing_and_is_its_makers_alone(gap, owner, outsider):
    api = Api(owner)
    response = api.post("previews/", {"pool": "lab", "time_limit_s": HOUR})
    assert (response.status_code, response.json()["result"]) == (202, None)
    work()
    result = api.get(path := f"previews/{response.json()['id']}/").json()["result"]
    assert minutes_to(result["expected_start"]) == 102
    assert result["suggestions"][0]["change"] == {"time_limit_s": 2400}
    assert (Api(outsider).get(path).status_code, gap.jobs.count()) == (404, 2)
    assert api.post("previews/", {"pool": "lab", "priority": 99}).status_code == 400


def test_the_submit_form_has_the_same_preview(gap, owner, browse):
    client, form = browse(owner), {"pool": "lab", "priority": 0, "nodes": 1, "cpus": 1, "gpus": 0}
    assert "No preview. CPUs per node" in client.post("/previews/", form | {"cpus": 0}).text
    for changes, words in [
        ({}, 'data-fill="time_limit_s=2400"'),
        ({"time_limit_s": 60}, "It would start now"),
        ({"not_before": "2200-01-01T00:00"}, "It would start in"),
        ({"gpus": 9}, "no expected start: can never fit"),
    ]:
        assert "Working out" in client.post("/previews/", form | changes).text
        work()
        assert words in client.get(f"/previews/{JobForecast.objects.last().pk}/").text


def test_a_job_that_starts_before_its_forecast_is_worked_out_gets_none(lab, owner):
    holder, job = submit(lab, owner, cpus=4), submit(lab, owner)
    Api(owner).get(f"jobs/{job.pk}/why/")
    jobs.finish(holder, by=owner)
    cycles.run(lab.pk)
    work()
    assert JobForecast.objects.get().result == {"start": None, "note": "", "suggestions": []}
