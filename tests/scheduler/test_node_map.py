"""The map of a pool's nodes, its last day, and a node's page."""

import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from profiling.models import ProfileRun
from profiling.series import lines
from profiling.services import intake, summaries, writers
from scheduler.models import Event, Job, Node
from scheduler.services import cycles, jobs, nodes
from tests.scheduler.builders import FakeNode, fresh, lease_pool, queue, submit, time_passes
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def the_map(user, pool, query=""):
    return Api(user).get(f"pools/{pool}/map/?{query}").json()


def counts(tile):
    return {use: count for use, count in tile["counts"].items() if count}


def hours(history, use):
    return round(sum(history["whole"][use]) * history["step_s"] / 3600, 1)


def sample(job, minutes_ago, gpu_percent):
    """Store a sample of the job for every 10 s between two times."""
    now, (first, last) = int(time.time()), minutes_ago
    gpu = "" if gpu_percent is None else f",GPUUtilization={gpu_percent}"
    text = [
        f"task,job={job.pk},step=batch,task=0,host=g1 RSS=1,Interval=10{gpu} {at}"
        for at in range(now - 60 * first, now - 60 * last, 10)
    ]
    parsed = lines.parse(enumerate(text), cluster="c", precision="s", now=now)
    ProfileRun.objects.update(cluster="c")  # Only a node may write to Shunter's own.
    result = intake.store(parsed, writers.ClusterWriter())
    while summaries.refresh(result.run_ids):
        pass
    ProfileRun.objects.update(cluster=settings.SHUNTER_CLUSTER)


@pytest.fixture
def sampled(farm, owner, home):
    """Three jobs of two hours: one went idle an hour ago, one is busy, one has no GPU samples."""
    FakeNode(farm, "g1", cpus=4, gpus=6)
    idle, busy, unknown = (submit(farm, owner, gpus=gpus) for gpus in (2, 1, 1))
    time_passes(hours=2)
    ProfileRun.objects.update(started_at=F("started_at") - timedelta(hours=2))
    sample(idle, (120, 60), 180)
    sample(idle, (60, 0), 8)
    sample(busy, (20, 0), 8)
    sample(unknown, (20, 0), None)
    return idle, busy, unknown


def test_a_gpu_is_idle_only_where_samples_say_so(farm, owner, sampled):
    idle, busy, unknown = sampled
    Node.objects.update(foreign_gpus=[5])
    found = the_map(owner, farm, "history=true")
    assert [(gpu["use"], gpu["job"]) for gpu in found["tiles"][0]["gpus"]] == [
        *[("idle", idle.pk)] * 2,
        *[("held", busy.pk), ("held", unknown.pk), ("free", None), ("foreign", None)],
    ]
    assert hours(found["history"], "idle") == pytest.approx(2, abs=0.25)
    assert hours(found["history"], "held") == pytest.approx(6, abs=0.25)


def test_with_too_many_samples_a_job_is_judged_by_its_average(farm, owner, sampled, monkeypatch):
    monkeypatch.setattr("scheduler.queries.node_history.MAX_WINDOWS", 10)
    sample(submit(farm, owner, gpus=1), (1, 0), 0)
    ProfileRun.objects.filter(job=sampled[1].pk).update(gpu_efficiency=0.01)
    history = the_map(owner, farm, "history=true")["history"]
    assert (history["idle_by_whole_run"], hours(history, "idle")) == (True, 0.3)


def test_the_last_day_has_what_was_held_and_what_was_drained(admin, owner):
    def wait(hours):
        time_passes(hours=hours)
        Event.objects.update(at=F("at") - timedelta(hours=hours))

    pool = lease_pool(admin, "rigs", "r[1-2]", gpus=4)
    job, spare = submit(pool, owner, gpus=3), pool.nodes.last()
    wait(30)
    nodes.drain(spare, by=admin)
    wait(2)
    jobs.finish(job, by=owner)
    nodes.drain(spare, by=admin, reason="A better reason")
    wait(1)
    nodes.resume(spare, by=admin)
    wait(5)
    history = the_map(owner, pool, "history=true")["history"]
    assert (hours(history, "held"), hours(history, "drained")) == (3 * 18, 4 * 3)
    assert [history["whole"]["held"][step] for step in (0, 70, 73)] == [3, 3, 0]


def test_a_day_with_too_many_jobs_is_cut_short(lab, owner, monkeypatch):
    monkeypatch.setattr("scheduler.queries.node_history.MAX_ATTEMPTS", 2)
    for _ in range(3):
        job = submit(lab, owner, gpus=1)
        time_passes(hours=1)
        jobs.finish(job, by=owner)
    history = the_map(owner, lab, "history=true")["history"]
    assert (round(history["step_s"] * 96 / 3600, 1), hours(history, "held")) == (1, 1)


def test_a_large_pool_has_ranges_that_open_and_costs_no_more_queries(admin, owner, browse):
    def queries(pool):
        queue(pool, owner, gpus=1, array="1-3")
        cycles.run(pool.pk)
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"/pools/{pool}/map/").status_code == 200
        return len(captured)

    client, large = browse(owner), lease_pool(admin, "large", "n[1-1000]", gpus=2)
    nodes.drain(large.nodes.last(), by=admin)
    assert queries(large) <= queries(lease_pool(admin, "small", "n[1-3]", gpus=2))
    found = the_map(owner, large)
    assert counts(found["whole"]) == {"held": 3, "free": 1995, "drained": 2}
    last = found["tiles"][-1]
    assert (len(found["tiles"]), last["name"]) == (32, "n993 – n1000")
    opened = the_map(owner, large, f"offset={last['offset']}&size={last['size']}")["tiles"]
    assert (opened[-1]["name"], counts(opened[-1])) == ("n1000", {"drained": 2})
    assert the_map(owner, large, "offset=1000&history=true")["whole"] is None


def test_a_nodes_page_has_its_holders_its_failures_and_its_reason(admin, owner, browse):
    pool = lease_pool(admin, "rigs", "r[1-2]", gpus=2)
    for name, exit_code in (("r1", 1), ("r1", 0), ("r2", 0)):
        jobs.finish(submit(pool, owner, nodelist=name), by=owner, exit_code=exit_code)
    job, rig = submit(pool, owner, name="soak", gpus=1), pool.nodes.first()
    browse(admin).post(f"/nodes/{rig.pk}/drain/", {"reason": "Fan\nnoise"})
    page = browse(owner).get(rig.get_absolute_url())
    assert page.context["headline"] == (
        "It is drained, and gets no new job. 1 job holds 1 of its 1 CPUs and 1 of its 2 GPUs."
    )
    assert [holder for _, holder in page.context["gpus"]] == [job, None]
    assert page.context["rates"] == ((1, 2), (0, 1))
    assert "Fan\nnoise" in page.text
    assert f'href="{rig.get_absolute_url()}"' in browse(owner).get(job.get_absolute_url()).text


def test_the_forms_set_attributes_take_a_link_and_report_a_rig(lab, admin, owner, browse):
    rig, size = lab.nodes.get(), {"cpus": 4, "memory_mb": 8192, "gpus": 4}
    browse(admin).post(f"/nodes/{rig.pk}/change/", size | {"attributes": "address=192.0.2.7"})
    asked = {"pool": "lab", "priority": 0, "nodes": 1, "cpus": 1, "gpus": 0}
    browse(owner).post("/submit/?pool=lab", asked | {"link": "https://ci/1", "metadata": "run=1"})
    cycles.run(lab.pk)
    job = Job.objects.get(link="https://ci/1", metadata={"run": "1"})
    page = browse(owner).get(job.get_absolute_url()).text
    assert ('href="https://ci/1"' in page, "192.0.2.7" in page) == (True, True)
    browse(owner).post(f"/jobs/{job.pk}/broken/", {"nodes": "n1", "reason": "Smoke"})
    assert fresh(rig).drain_reason.endswith("Smoke")
