"""Running an array's failures again, following a rerun, and acting on many jobs at once."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from core.services import pulses
from scheduler.models import Job
from scheduler.services import cycles, jobs
from tests.scheduler.builders import FakeNode, assert_histories_are_whole, fresh, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def run_all(node, pool, fails=lambda job: False):
    """Ends jobs as they start, until none does. Returns the most that ran at once."""
    most = 0
    while cycles.run(pool.pk).decided and (running := list(pool.jobs.running())):
        most = max(most, len(running))
        endings = [
            ("failed", 3, b"a\nb\nc\nd\ne\nno such sample\n") if fails(j) else () for j in running
        ]
        node.sync(*(node.ended(job, *how) for job, how in zip(running, endings, strict=True)))
    return most


@pytest.fixture
def sweep(farm, node, owner):
    """An array of which 1, 2 and 4 have failed, and a job that needs all of it."""
    array = queue(farm, owner, array="0-4%1", name="sweep").array
    last = queue(farm, owner, after_arrays=[array.pk])
    run_all(node, farm, lambda job: job.array_index in (1, 2, 4))
    assert fresh(last).reason.code == "dependency_never"
    return array, last


def test_its_page_has_states_by_index_and_last_lines_for_its_owner(sweep, owner, outsider, browse):
    page = browse(owner).get(url := sweep[0].get_absolute_url()).text
    assert all(words in page for words in ("2 succeeded and 3 failed", "1-2, 4", "At most 1 runs"))
    assert page.count("b\nc\nd\ne\nno such sample") == 3
    page = browse(outsider).get(url).text
    assert ("1-2, 4" in page, "no such sample" in page, "again" in page) == (True, False, False)


def test_the_failed_ones_run_again_in_the_array_under_its_cap_and_before_its_dependants(
    sweep, farm, node, owner
):
    (array, last), failed = sweep, list(Job.objects.filter(state="failed"))
    answer = Api(owner).post(f"arrays/{array.pk}/resubmit/").json()
    assert answer == {"id": array.pk, "size": 5, "cap": 1, "states": {"queued": 3, "succeeded": 2}}
    cycles.run(farm.pk)
    variables = node.sync()[0]["spec"]["env"]
    assert (variables["SHUNTER_ARRAY_ID"], variables["SHUNTER_ARRAY_INDEX"]) == (str(array.pk), "1")
    assert fresh(last).reason.code == "dependency"

    assert run_all(node, farm) == 1
    assert fresh(last).state == "succeeded"
    assert [Job.objects.get(pk=fresh(job).rerun).array_index for job in failed] == [1, 2, 4]
    assert Api(owner).post(f"arrays/{array.pk}/resubmit/").status_code == 409
    once_more = Api(owner).post(f"jobs/{failed[0].pk}/resubmit/").json()
    assert (once_more["array_index"], once_more["array_id"] == array.pk) == (1, False)
    assert_histories_are_whole()


@pytest.mark.parametrize("how", ["with the resubmission", "by its button", "by an edit"])
def test_a_job_follows_the_rerun_of_the_one_that_it_needs(farm, node, owner, browse, how):
    first = queue(farm, owner)
    second = queue(farm, owner, after=[first.pk])
    run_all(node, farm, lambda job: True)
    body = {"dependants": how == "with the resubmission"}
    rerun = Api(owner).post(f"jobs/{first.pk}/resubmit/", body).json()["id"]
    if how == "by its button":
        assert "Wait for that instead" in browse(owner).get(second.get_absolute_url()).text
        browse(owner).post(f"/jobs/{second.pk}/follow/")
    elif how == "by an edit":
        Api(owner).patch(f"jobs/{second.pk}/", {"after": [rerun]})
    run_all(node, farm)
    assert (fresh(second).after, fresh(second).state) == ([rerun], "succeeded")


def test_only_a_true_cycle_is_refused(farm, owner):
    a = queue(farm, owner)
    b = queue(farm, owner, after=[a.pk])
    c, other = queue(farm, owner, after=[b.pk]), queue(farm, owner)
    statuses = [
        Api(owner).patch(f"jobs/{a.pk}/", {"after": [j.pk]}).status_code for j in (a, c, other)
    ]
    assert statuses == [400, 400, 200]


def test_a_job_that_waits_for_a_newer_one_learns_when_that_can_never_start(farm, node, owner):
    older, doomed = queue(farm, owner), queue(farm, owner)
    jobs.change(older, by=owner, after=[queue(farm, owner, after=[doomed.pk]).pk])
    jobs.cancel(doomed, by=owner)
    cycles.run(farm.pk)
    assert fresh(older).reason.code == "dependency_never"


def test_holding_an_array_takes_a_few_queries_and_lets_none_start(farm, node, owner):
    array, api = queue(farm, owner, array="0-1999").array, Api(owner)
    with CaptureQueriesContext(connection) as queries:
        api.post(f"arrays/{array.pk}/hold/")
    assert len(queries) < 60
    cycles.run(farm.pk)
    assert array.jobs.filter(held=True, reason__code="held", events__kind="held").count() == 2000
    api.post(f"arrays/{array.pk}/release/")
    cycles.run(farm.pk)
    assert (array.jobs.running().count(), array.jobs.filter(held=True).count()) == (2, 0)


def test_cancelling_a_users_jobs_starts_none_of_them(lab, owner, outsider, admin):
    theirs = [submit(lab, owner, cpus=4) for _ in range(3)]
    other = submit(lab, outsider, cpus=4)
    assert Api(admin).post("jobs/cancel/", {"owner": "owner"}).json() == {"count": 3}
    cycles.run(lab.pk)
    assert [bool(fresh(job).started_at) for job in (*theirs, other)] == [True, False, False, True]


@pytest.mark.parametrize(
    ("path", "body", "status", "held"),
    [
        ("jobs/hold/", {"name": "a"}, 200, 1),
        ("jobs/hold/?name=a", None, 200, 1),
        ("jobs/hold/", {"state": "active", "pool": "farm"}, 200, 2),
        ("jobs/hold/", {}, 400, 0),
        ("jobs/hold/", {"nmae": "a", "pool": "farm"}, 400, 0),
        ("jobs/hold/?nmae=a", {"pool": "farm"}, 400, 0),
        ("jobs/hold/", {"name": "", "pool": "farm"}, 400, 0),
        ("jobs/hold/", {"state": "waiting"}, 400, 0),
        ("jobs/hold/", {"owner": "outsider"}, 403, 0),
    ],
)
def test_a_filter_reaches_only_what_it_names_of_the_callers_own(
    farm, owner, outsider, path, body, status, held
):
    for user, name in ((owner, "a"), (owner, "b"), (outsider, "a")):
        queue(farm, user, name=name)
    assert Api(owner).post(path, body).status_code == status
    assert list(Job.objects.filter(held=True).values_list("owner", flat=True)) == [owner.pk] * held


def test_the_list_asks_first_and_spares_jobs_that_came_since(farm, owner, browse):
    first, client = queue(farm, owner, array="0-1", name="sweep"), browse(owner)
    pulses.beat(pulses.SCHEDULER)
    assert "/jobs/cancel/?q=swe&amp;state=all" in client.get("/jobs/?q=swe").text
    page = client.get(url := "/jobs/cancel/?q=swe&state=all")
    assert "Cancel 2 jobs?" in page.text
    assert "They belong to owner.</p>" in page.text
    later = queue(farm, owner, name="sweep")
    client.post(url, {"newest": page.context["newest"]})
    client.post("/jobs/cancel/?priority=high", {"newest": later.pk})
    assert (fresh(first).state, fresh(later).state) == ("cancelled", "queued")


def test_jobs_are_found_by_node_and_by_time(farm, node, owner):
    FakeNode(farm, "n10")
    old = submit(farm, owner, cpus=2, waited=timedelta(days=2))
    new, yesterday = submit(farm, owner, cpus=2), (timezone.now() - timedelta(days=1)).date()

    def found(query):
        return [job["id"] for job in Api(owner).get(f"jobs/?{query}").json()["results"]]

    assert [found(f"node={name}") for name in ("n1", "n10", "x")] == [[old.pk], [new.pk], []]
    assert [found(f"{end}={yesterday}") for end in ("since", "until")] == [[new.pk], [old.pk]]
    assert (len(found(f"started_since={yesterday}")), found(f"finished_since={yesterday}")) == (
        2,
        [],
    )
