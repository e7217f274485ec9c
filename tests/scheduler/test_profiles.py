import re
from datetime import timedelta

import pytest
from django.db.models import F

from profiling.models import ProfileRun
from profiling.stores import current
from scheduler.models import Job
from scheduler.services import cycles, jobs
from tests.profiling.builders import T, line, own_lines
from tests.scheduler.builders import FakeNode, fresh, submit, time_passes
from tests.support.api import Api

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("home")]


def write(node, text):
    return node.api.post("/write?precision=s", text, content_type="text/plain")


def test_a_run_follows_its_job_and_has_the_servers_tags(farm, node, owner):
    job = submit(farm, owner, name="fit", memory_mb=512, profile_interval_s=5)
    [order] = node.sync()
    assert (order["spec"]["memory_mb"], order["spec"]["profile_interval_s"]) == (512, 5)
    assert write(node, line(job=job.pk, host="n9", user="root", uid=7)).status_code == 204
    node.sync(node.ended(job, "out_of_memory", 137))

    run = Api(owner).get(f"jobs/{job.pk}/profile/").json()
    assert (run["cluster"], run["job"], run["name"]) == ("shunter", job.pk, "fit")
    assert (run["outcome"], run["advice"][0]["change"]) == ("out_of_memory", {"memory_mb": 1024})
    assert re.fullmatch(r"s[0-9A-HJKMNP-TV-Z]{13}", run["sluid"])
    [track] = current().read(ProfileRun.objects.get().key, T, T + 1)
    assert track.series[4:] == ("n1", "0", run["sluid"], "7", "owner")


def test_a_node_writes_only_its_own_jobs(farm, node, owner):
    job, other = submit(farm, owner), FakeNode(farm, "n2")
    assert "was not placed on n2" in write(other, line(job=job.pk)).text
    assert write(node, line(job=job.pk, cluster="slurm")).status_code == 403
    assert write(node, line(job=job.pk + 1)).status_code == 403
    assert Api(owner).get(f"jobs/{job.pk}/profile/").json()["steps"] == []


def test_a_job_that_has_not_run_or_asked_for_none_has_no_profile(farm, lab, node, owner):
    unprofiled, requeued = submit(farm, owner, profile_interval_s=None), submit(farm, owner)
    node.fall_silent()
    for job in (unprofiled, requeued, submit(lab, owner)):
        assert Api(owner).get(f"jobs/{job.pk}/profile/").status_code == 404


@pytest.mark.parametrize("interval", [0, 0.5, -1, 3601])
def test_the_interval_is_a_second_at_the_least(farm, owner, interval):
    body = {"pool": "farm", "command": "true", "profile_interval_s": interval}
    assert list(Api(owner).post("jobs/", body).json()) == ["profile_interval_s"]


def test_one_click_resubmits_with_the_better_request(farm, node, owner, admin, browse):
    job = submit(farm, owner, command="train", cpus=2, memory_mb=1024, env={"A": "b"})
    node.start(job)
    write(node, own_lines(9, job=job.pk))
    assert Api(owner).post(f"jobs/{job.pk}/resubmit/", {"advised": True}).status_code == 409
    node.sync(node.ended(job))

    for url in (job.get_absolute_url(), ProfileRun.objects.get().get_absolute_url()):
        assert "Resubmit with 128 MB and 1 CPU" in browse(owner).get(url).text
        assert "Resubmit with" not in browse(admin).get(url).text
    assert Api(admin).post(f"jobs/{job.pk}/resubmit/", {"advised": True}).status_code == 403
    new = (
        browse(owner)
        .post(f"/jobs/{job.pk}/resubmit/", {"advised": "1"}, follow=True)
        .context["job"]
    )
    assert (new.memory_mb, new.cpus, new.command, new.env) == (128, 1, "train", {"A": "b"})
    assert Api(owner).post(f"jobs/{job.pk}/resubmit/").json()["memory_mb"] == 1024


def run_for(seconds):
    time_passes(seconds=seconds)
    ProfileRun.objects.update(started_at=F("started_at") - timedelta(seconds=seconds))


def failed_once(farm, node, owner):
    """A job whose first try held 600 MB for 100 s, and that waits for its second."""
    job = submit(farm, owner, retries=1, memory_mb=1024)
    node.start(job)
    write(node, own_lines(100, mib=lambda at: 600, job=job.pk))
    run_for(100)
    node.sync(node.ended(job, "failed", 1))
    assert (fresh(job).state, fresh(job).try_number) == ("queued", 2)
    return job


def test_a_retried_jobs_time_and_memory_are_both_of_all_its_tries(farm, node, owner, browse):
    job = failed_once(farm, node, owner)
    cycles.run(farm.pk)
    node.start(job)
    run_for(20)
    node.sync(node.ended(job))
    assert Job.objects.get().state == "succeeded"

    run = Api(owner).get(f"jobs/{job.pk}/profile/").json()
    stored = ProfileRun.objects.get()
    last_try_s = (stored.finished_at - stored.started_at).total_seconds()
    assert (run["tries"], run["elapsed_s"] - last_try_s >= 100) == (2, True)
    page = browse(owner).get(job.get_absolute_url()).text
    assert re.search(r"In 2 tries, \d+ min[^,]* in all, it held at most 600 MB", page)
    assert "2 tries" in browse(owner).get("/profiles/").text


def test_the_wait_for_a_try_that_never_came_is_not_time_run(farm, node, owner):
    job = failed_once(farm, node, owner)
    before = ProfileRun.objects.get().elapsed_s
    jobs.cancel(fresh(job), by=owner)
    run = ProfileRun.objects.get()
    assert (run.outcome, run.tries, run.elapsed_s) == ("cancelled", 1, before)


def killed(farm, node, owner, outcome, **request):
    job = submit(farm, owner, **request)
    node.start(job)
    node.sync(node.ended(job, outcome, 137))
    return job, Api(owner).get(f"jobs/{job.pk}/profile/").json()["advice"][0]


def test_advice_asks_for_no_more_memory_than_a_node_that_fits_has(farm, node, owner, browse):
    FakeNode(farm, "one-cpu", cpus=1, memory_mb=8192)
    job, advice = killed(farm, node, owner, "out_of_memory", cpus=2, memory_mb=800)
    assert advice["change"] == {"memory_mb": 1024}
    assert "the most that its pool can give it" in advice["message"]
    for url in (job.get_absolute_url(), ProfileRun.objects.get().get_absolute_url()):
        assert "Resubmit with 1 GB" in browse(owner).get(url).text
    assert (
        Api(owner).post(f"jobs/{job.pk}/resubmit/", {"advised": True}).json()["memory_mb"] == 1024
    )


def test_a_wide_job_is_advised_what_enough_nodes_have(farm, node, owner):
    FakeNode(farm, "large", memory_mb=8192)
    job = submit(farm, owner, nodes=2, memory_mb=800)
    ProfileRun.objects.update(outcome="out_of_memory")
    assert ProfileRun.objects.get(job=job.pk).advice[0].change == {"memory_mb": 1024}


def test_a_job_that_had_the_largest_node_is_not_offered_a_resubmit(farm, node, owner, browse):
    job, advice = killed(farm, node, owner, "out_of_memory", memory_mb=1024)
    assert (advice["change"], "cannot give it more" in advice["message"]) == ({}, True)
    assert "Resubmit with" not in browse(owner).get(job.get_absolute_url()).text


@pytest.mark.parametrize(("asked", "change"), [(400, {"time_limit_s": 600}), (600, {})])
def test_advice_keeps_within_the_pools_longest_time(farm, node, owner, asked, change):
    farm.max_time_limit_s = 600
    farm.save()
    assert killed(farm, node, owner, "timeout", time_limit_s=asked)[1]["change"] == change
