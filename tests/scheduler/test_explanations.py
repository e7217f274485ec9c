"""Who blocks whom, from the rows through to the API and the pages."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags

from scheduler.models import Job
from scheduler.services import cycles, submissions
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import fresh, lease_pool, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def words(client, job):
    return " ".join(
        strip_tags(client.get(job.get_absolute_url()).text.replace("<td", " <td")).split()
    )


def test_s1_the_reason_has_the_figures(lab, owner):
    a, b = submit(lab, owner, gpus=3), submit(lab, owner, gpus=2)
    reason = Api(owner).get(f"jobs/{b.pk}/").json()["reason"]
    assert reason["message"] == f"needs 2 GPUs, 1 is free on n1 (job {a.pk} holds 3)"
    assert (reason["code"], reason["blocked_by"], reason["blocked_by_count"]) == (
        "resources",
        [a.pk],
        1,
    )
    assert Api(owner).get(f"jobs/{a.pk}/").json()["placement"] == [
        {"node": "n1", "gpus": [0, 1, 2]}
    ]


def test_s2_the_page_shows_the_whole_chain_with_owners_and_sizes(
    lab, admin, owner, outsider, browse
):
    r = submit(lab, admin, name="R", cpus=4)
    low = submit(lab, owner, name="L", priority=1)
    m = submit(lab, outsider, name="M", priority=5, cpus=2)
    h = submit(lab, admin, name="H", priority=9, gpus=3)
    assert [fresh(job).reason.blocked_by for job in (low, m, h)] == [[m.pk], [h.pk], [r.pk]]

    why = Api(outsider).get(f"jobs/{low.pk}/why/").json()
    assert (why["position"], why["root_blockers"]) == (3, [r.pk])
    page = words(browse(owner), low)
    assert (
        f"third in line, behind 2 jobs of higher priority, and ultimately waits for job {r.pk}"
        in page
    )
    assert re.search("M outsider 2 CPUs.*H admin 1 CPU, 3 GPUs.*R admin 4 CPUs", page)


@pytest.mark.parametrize(
    ("first", "sentence"), [({"cpus": 12}, "It can never fit"), ({"held": True}, "It is held")]
)
def test_s3_a_job_that_cannot_start_blocks_nobody(admin, owner, browse, first, sentence):
    pool = lease_pool(admin, "ten", cpus=10)
    stuck = submit(pool, owner, priority=9, **first)
    assert submit(pool, owner, cpus=3).state == "running"
    assert Api(owner).get(f"jobs/{stuck.pk}/why/").json()["position"] is None
    assert sentence in words(browse(owner), stuck)


def test_s4_the_page_shows_the_sum_and_what_aging_will_do(lab, owner, browse):
    submit(lab, owner, cpus=4)
    fixed = submit(lab, owner, priority=3)
    aged = submit(lab, owner, waited=timedelta(days=4, hours=23))
    page = words(browse(owner), aged)
    assert "0 asked + 4 from aging = 4 effective" in page
    assert "first in line" in page
    assert "gains its next point in 59 min" in page
    assert "Only a job at priority 0 ages" in words(browse(owner), fixed)

    submit(lab, owner, priority=14)
    assert "In 9 d it reaches 14" in words(browse(owner), aged)
    submit(lab, owner, priority=15)
    assert "it will never be enough against priority 15" in words(browse(owner), aged)


def test_a_large_tier_is_cut_in_the_reason_and_paged_in_full(lab, owner):
    submit(lab, owner, cpus=4)
    tier = submissions.submit([JobSpec(pool=lab, priority=5)] * 130, by=owner)
    ids, job, api = [each.pk for each in tier], submit(lab, owner), Api(owner)
    reason = api.get(f"jobs/{job.pk}/").json()["reason"]
    assert (reason["blocked_by"], reason["blocked_by_count"]) == (ids[:100], 130)
    first = api.get(f"jobs/{job.pk}/blockers/?page_size=70").json()
    found = first["results"] + api.get(first["next"]).json()["results"]
    assert [each["id"] for each in found] == ids


def test_the_roots_are_found_through_every_shape_of_the_top_tier(lab, owner):
    holders = submit(lab, owner, gpus=4), submit(lab, owner, memory_mb=8192)
    submit(lab, owner)
    queue(lab, owner, priority=5, gpus=1)
    queue(lab, owner, priority=5, memory_mb=1)
    roots = Api(owner).get(f"jobs/{submit(lab, owner).pk}/why/").json()["root_blockers"]
    assert sorted(roots) == [job.pk for job in holders]


def test_a_long_chain_keeps_both_its_ends(lab, owner, browse):
    submit(lab, owner, cpus=4, name="root")
    jobs = [queue(lab, owner, priority=n) for n in range(1, 13)]
    cycles.run(lab.pk)
    page = words(browse(owner), jobs[0])
    assert re.search("priority 2 .*priority 4 .*7 more steps.*priority 12 .*root owner", page)


def test_s9_a_long_history_is_filtered_and_paged_in_sql(lab, owner, outsider, browse):
    api, client = Api(owner), browse(owner)
    paths = ["/api/v1/jobs/?owner=owner", "/api/v1/jobs/", "/jobs/?owner=owner", "/jobs/", "/"]
    paths += ["/pools/lab/", "/pools/lab/?owner=owner&state=all"]

    def queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        return [query["sql"] for query in captured]

    submissions.submit([JobSpec(pool=lab)] * 10, by=owner)
    submissions.submit([JobSpec(pool=lab)] * 90, by=outsider)
    cycles.run(lab.pk)
    few = {path: len(queries(path)) for path in paths}

    copy_job(Job.objects.last(), times=100_000 - 100)
    assert Job.objects.count() == 100_000
    assert api.get("jobs/?owner=owner").json()["count"] == 10
    for path in paths:
        asked = queries(path)
        # A long list also asks from where on its arrays are folded.
        assert len(asked) == few[path] + (path == "/jobs/"), path
        rows = [sql for sql in asked if sql.startswith('SELECT "scheduler_job"."id"')]
        assert rows
        assert all(" LIMIT " in sql or '"id" IN (' in sql for sql in rows), path


def copy_job(job, times):
    columns = ", ".join(field.column for field in Job._meta.concrete_fields if field.name != "id")
    with connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE copies(n) AS "
            "(SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < %s) "
            f"INSERT INTO scheduler_job ({columns}) "
            f"SELECT {columns} FROM scheduler_job, copies WHERE id = %s",
            [times, job.pk],
        )


@pytest.mark.parametrize(
    ("ending", "sentence"),
    [
        ({}, "It succeeded after 5 min"),
        ({"outcome": "failed", "exit_code": 3}, "It failed with exit code 3 after 5 min"),
        ({"outcome": "failed", "exit_code": 137, "signal": 9}, "It was killed by SIGKILL"),
        ({"outcome": "timeout", "exit_code": 143}, "It was stopped at its time limit of 5 min."),
        ({"outcome": "cancelled", "exit_code": 143}, "It was cancelled after running for 5 min"),
        ({"outcome": "lost", "exit_code": None, "detail": "it fell"}, "It is lost: it fell."),
    ],
)
def test_the_page_says_how_a_job_ended(farm, node, owner, browse, ending, sentence):
    job = submit(farm, owner, time_limit_s=300)
    assert "It has been running on n1" in words(browse(owner), job)
    Job.objects.update(started_at=timezone.now() - timedelta(minutes=5))
    node.sync(node.ended(job, **ending))
    assert sentence in words(browse(owner), job)


def test_why_a_job_could_not_start_is_for_its_owner_alone(farm, node, owner, outsider, browse):
    job = submit(farm, owner)
    node.sync(node.ended(job, "failed", None, detail="could not start: no /secret"))
    assert "It could not start: no /secret." in words(browse(owner), job)
    assert "secret" not in words(browse(outsider), job) + Api(outsider).get("jobs/").text
