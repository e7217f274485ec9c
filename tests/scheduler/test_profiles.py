import re

import pytest

from profiling.models import ProfileRun
from profiling.stores import current
from tests.profiling.builders import T, line, own_lines
from tests.scheduler.builders import FakeNode, submit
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
