"""A large script and environment are stored once, and every reader still sees them."""

import json
import tracemalloc

import pytest

from scheduler.models import Job, Script
from scheduler.services import arrays, cycles, jobs, profiles, reruns, retention
from tests.scheduler.builders import FakeNode, fresh, queue, time_passes
from tests.support.api import Api

pytestmark = pytest.mark.django_db
ENV = {"SHUNTER_SCRIPT": "sweep.sh", "LONG": "x" * 100_000}
LARGE = {"command": "echo large", "env": ENV}


def columns():
    return [[*row] for row in Job.objects.values_list("command", "env")]


def listed(user, query=""):
    return json.loads(Api(user).get(f"jobs/?sort=id&{query}").getvalue())


def test_an_arrays_jobs_share_one_copy_and_their_node_gets_it(farm, owner):
    node, first = FakeNode(farm, "n1"), queue(farm, owner, array="1-30", **LARGE)
    assert (columns(), Script.objects.count()) == ([["", {}]] * 30, 1)
    assert (first.command, first.env) == (fresh(first).command, fresh(first).env)
    cycles.run(farm.pk)
    spec = node.sync()[-1]["spec"]
    assert (spec["script"], spec["env"]["LONG"]) == ("echo large", ENV["LONG"])


def test_small_ones_stay_in_their_rows_and_equal_ones_in_a_list_are_shared(farm, owner):
    bodies = [{"command": "true"}, LARGE, LARGE, LARGE | {"command": "echo other"}]
    answer = Api(owner).post("jobs/", [body | {"pool": "farm"} for body in bodies]).json()
    assert [job["command"] for job in answer] == [body["command"] for body in bodies]
    assert (columns()[0], Script.objects.count()) == (["true", {}], 2)


def test_saving_or_changing_a_job_writes_no_copy(farm, owner):
    job = queue(farm, owner, **LARGE)
    jobs.change(fresh(job), by=owner, name="renamed")
    fresh(job).save()
    assert (columns(), fresh(job).env) == ([["", {}]], ENV)


def test_reruns_have_it_too(farm, owner):
    array = queue(farm, owner, array="1-30", **LARGE).array
    arrays.cancel(array, by=owner)
    again = reruns.rerun_failed(array, by=owner)
    assert {(fresh(job).command, len(fresh(job).env)) for job in again} == {("echo large", 2)}
    assert Script.objects.count() == 2


def test_its_page_and_the_admin_site_show_it(farm, owner, admin, browse):
    job = queue(farm, owner, **LARGE)
    assert "echo large" in browse(owner).get(job.get_absolute_url()).text
    assert "echo large" in browse(owner).get(f"/submit/?copy={job.pk}").text
    assert "echo large" in browse(admin).get(f"/admin/scheduler/job/{job.pk}/change/").text


def test_advice_is_found_for_the_same_large_script(farm, owner, monkeypatch):
    node, ran = FakeNode(farm, "n1"), queue(farm, owner, **LARGE)
    cycles.run(farm.pk)
    node.sync(node.ended(ran))
    monkeypatch.setattr(profiles, "advised_request", lambda job: {"like": job.pk})
    assert profiles.advised_for_similar(Job(owner=owner, name=ran.name, **LARGE))["like"] == ran.pk
    assert profiles.advised_for_similar(Job(owner=owner, name=ran.name, command="")) == {}


def test_a_streamed_list_has_what_each_job_has_alone(farm, owner, outsider):
    queue(farm, owner, array="1-25", **LARGE)
    queue(farm, owner, command="true")
    for viewer in (owner, outsider):
        page = listed(viewer)
        alone = [Api(viewer).get(f"jobs/{job.pk}/").json() for job in Job.objects.order_by("pk")]
        assert page == {"count": 26, "next": None, "previous": None, "results": alone}
    assert listed(owner, "page_size=1")["next"]
    assert listed(outsider)["results"][0]["env"] is None


def test_a_list_is_never_whole_in_memory(farm, owner):
    queue(farm, owner, array="1-400", **LARGE)
    answer = Api(owner).get("jobs/?page_size=400")
    tracemalloc.start()
    size = sum(map(len, answer.streaming_content))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 10


def test_a_brief_list_leaves_out_the_script_and_the_users_variables(farm, owner):
    queue(farm, owner, **LARGE)
    [job] = listed(owner, "brief=true")["results"]
    assert (job["command"], job["env"]) == (None, {"SHUNTER_SCRIPT": "sweep.sh"})
    assert "brief" in Api(owner).get("jobs/?brief=perhaps").json()


def test_it_is_deleted_with_its_last_job(farm, owner, settings):
    settings.SHUNTER_JOB_DAYS = 1
    jobs.cancel(queue(farm, owner, **LARGE), by=owner)
    kept = queue(farm, owner, **LARGE)
    time_passes(days=2)
    retention.expire()
    assert list(Script.objects.all()) == [kept.script]
