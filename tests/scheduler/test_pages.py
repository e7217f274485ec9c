import json
import re

import pytest
from django.contrib.auth.models import Group

from scheduler import demo
from scheduler.models import Job, Pool
from scheduler.services import cycles, pools, submissions
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import fresh, queue, submit

pytestmark = pytest.mark.django_db
FORM = {"pool": "farm", "command": "true", "priority": 0, "nodes": 1, "cpus": 1, "gpus": 0}


def figures(client, pool):
    page = client.get(pool.get_absolute_url()).text
    return [json.loads(found) for found in re.findall(r'application/json">(.*?)</script>', page)]


def test_empty_pages_say_what_to_do_next(admin, browse):
    assert "Create one" in browse(admin).get("/").text
    page = browse(admin).get(pools.create(by=admin, name="bare").get_absolute_url()).text
    assert "It has no nodes yet" in page
    assert "Add a machine" in page


def test_the_overview_sums_each_pools_load(lab, owner, browse):
    submit(lab, owner, cpus=3, memory_mb=1536, gpus=1)
    submit(lab, owner, cpus=3)
    page = browse(owner).get("/").text
    for expected in ("1 job is running, and 1 is waiting", "3 of 4", "1.5 of 8 GB", "1 of 4"):
        assert expected in page


def test_the_form_submits_a_job(farm, owner, browse):
    given = FORM | {"command": "echo a\r\necho b", "env": 'export A="1=2"\r\n\r\nB='}
    response = browse(owner).post("/submit/", given)
    job = Job.objects.get()
    assert response.url == job.get_absolute_url()
    assert (job.command, job.env) == ("echo a\necho b", {"A": "1=2", "B": ""})


@pytest.mark.parametrize(
    "wrong", [{"priority": 21}, {"cpus": 0}, {"command": ""}, {"env": "oops"}, {"env": "A B=1"}]
)
def test_a_form_error_names_the_field_and_keeps_what_was_typed(farm, owner, browse, wrong):
    response = browse(owner).post("/submit/", FORM | {"name": "typed"} | wrong)
    assert list(response.context["form"].errors) == list(wrong)
    assert 'value="typed"' in response.text
    assert not Job.objects.exists()


def test_buttons_act_on_a_job(lab, owner, browse):
    client, job = browse(owner), queue(lab, owner, name="again", cpus=2)
    for action in ("hold", "release", "priority", "cancel"):
        client.post(f"/jobs/{job.pk}/{action}/", {"priority": 7})
    kinds = [event.kind for event in job.events.all()]
    assert kinds == ["submitted", "held", "released", "changed", "ended"]
    assert "Only a queued job can be held" in client.post(f"/jobs/{job.pk}/hold/", follow=True).text

    copy = client.post(f"/jobs/{job.pk}/resubmit/", follow=True).context["job"]
    assert (copy.pk != job.pk, copy.name, copy.cpus, copy.priority) == (True, "again", 2, 7)
    client.post(f"/jobs/{copy.pk}/change/", FORM | {"pool": "lab", "cpus": 3})
    assert fresh(copy).cpus == 3


@pytest.mark.parametrize(("typed", "words"), [("high", "whole number"), ("21", "The most that")])
def test_a_bad_priority_is_explained(lab, owner, browse, typed, words):
    path = f"/jobs/{queue(lab, owner).pk}/priority/"
    assert words in browse(owner).post(path, {"priority": typed}, follow=True).text


def test_an_outsider_sees_the_queue_but_no_secret_and_no_button(
    farm, node, owner, outsider, browse
):
    job = submit(farm, owner, command="secret", env={"K": "secret"}, workdir="/secret")
    node.sync(node.runs(job, b"secret"))
    assert browse(owner).get(job.get_absolute_url()).text.count("secret") == 4
    client = browse(outsider)
    page = client.get(job.get_absolute_url()).text
    assert ("secret" in page, "Cancel job" in page) == (False, False)

    reads = [f"/submit/?copy={job.pk}", f"/jobs/{job.pk}/change/", "/pools/farm/settings/"]
    writes = [f"/jobs/{job.pk}/{name}/" for name in ("cancel", "hold", "resubmit", "finish")]
    writes += ["/new-pool/", "/pools/farm/join/", "/pools/farm/add-nodes/"]
    writes += [f"/nodes/{node.row.pk}/drain/"]
    assert {r.status_code for r in [*map(client.get, reads), *map(client.post, writes)]} == {403}


def test_an_admin_sets_up_a_pool_on_the_pages(admin, browse):
    client = browse(admin)
    form = {"name": "rigs", "executor": "lease", "policy": "strict", "aging_step_s": 60}
    form |= {"aging_cap": 5, "max_priority": 0, "fair_share_half_life_s": 60}
    client.post("/new-pool/", form)
    client.post("/pools/rigs/settings/", form | {"aging_cap": 6, "name": "ignored"})
    size = {"cpus": 2, "memory_mb": 0, "gpus": 0}
    assert "position 4" in client.post("/pools/rigs/add-nodes/", {"name": "rig[1", **size}).text
    client.post("/pools/rigs/add-nodes/", {"name": "rig[1-3]", **size})
    pool = Pool.objects.get(name="rigs")
    client.post(f"/nodes/{pool.nodes.first().pk}/drain/")
    assert (pool.aging_cap, [node.drained for node in pool.nodes.all()]) == (
        6,
        [True, False, False],
    )


def test_the_table_follows_the_url_and_says_when_it_cannot(lab, owner, browse):
    running, low = submit(lab, owner, cpus=4), submit(lab, owner, name="low")
    aside, high = submit(lab, owner, priority=9, held=True), submit(lab, owner, priority=5)

    def shown(query):
        return list(browse(owner).get(f"/pools/lab/?{query}").context["page"])

    assert shown("") == [running, high, low, aside]
    assert shown("q=LOW") == shown("reason=priority") == shown("state=queued&priority=0") == [low]
    assert shown("sort=-priority&page=99") == [aside, high, running, low]
    assert "is ignored" in browse(owner).get("/pools/lab/?priority=high").text


def test_charts_stay_small_however_long_the_queue(lab, owner, browse):
    submit(lab, owner, cpus=4)
    specs = [JobSpec(pool=lab, priority=n % 20) for n in range(2000)]
    submissions.submit(specs, by=owner)
    cycles.run(lab.pk)
    graph, lanes, _ = figures(browse(owner), lab)
    labels = [text for trace in graph["data"] for text in trace.get("text", [])]
    assert labels.count("<b>96 more jobs</b>") == 7
    assert len(labels) == 1 + 8 * 5
    assert "12 or less</b> <br>1,300 jobs" in lanes["layout"]["yaxis"]["ticktext"][-1]
    assert sum(len(trace["x"]) for trace in lanes["data"]) == 16


def test_the_demo_has_tiers_aged_jobs_and_several_users(admin, browse):
    demo.seed_leases(admin)
    queued = Job.objects.queued()
    assert {job.reason.code for job in queued} == {"resources", "priority", "never_fits", "held"}
    assert queued.filter(priority=0, effective_priority=4).exists()
    assert len({job.owner for job in queued}) >= 3
    assert "Demo data" in browse(admin).get(f"/pools/{demo.LEASE_POOL}/").text


def test_admin_actions_go_through_the_services(lab, admin, owner, browse):
    running, queued = submit(lab, owner, cpus=4), submit(lab, owner)
    chosen = {"action": "hold", "_selected_action": [running.pk, queued.pk]}
    page = browse(admin).post("/admin/scheduler/job/", chosen, follow=True).text
    assert "Only a queued job can be held" in page
    assert (fresh(queued).reason.code, queued.events.last().by) == ("held", admin)
    assert browse(admin).post(f"/admin/scheduler/job/{running.pk}/delete/").status_code == 403


def test_the_admin_site_saves_a_pool_through_the_services(lab, admin, browse):
    form = {"policy": "strict", "aging_step_s": 5, "aging_cap": 1, "max_priority": 0}
    form |= {"fair_share_half_life_s": 60, "max_pending": 50}
    browse(admin).post("/admin/scheduler/pool/add/", form | {"name": "new", "executor": "worker"})
    browse(admin).post(f"/admin/scheduler/pool/{lab.pk}/change/", form)
    assert list(Pool.objects.values_list("name", "aging_step_s")) == [("lab", 5), ("new", 5)]
    assert lab.changes.filter(subject="settings").exists()


def test_a_pools_group_cannot_be_deleted_and_others_are_told_of_it(lab, admin, outsider, browse):
    group = Group.objects.create(name="vision")
    pools.change(lab, by=admin, groups=[group])
    browse(admin).post(f"/admin/auth/group/{group.pk}/delete/", {"post": "yes"})
    assert "Only for members of vision" in browse(outsider).get("/pools/lab/").text
    assert browse(outsider).get("/submit/?pool=lab").status_code == 403


def test_a_lease_is_asked_for_and_renewed_on_the_pages(lab, owner, browse):
    client = browse(owner)
    assert "command" not in client.get("/submit/?pool=lab").context["form"].fields
    job = client.post("/submit/?pool=lab", FORM | {"pool": "lab"}, follow=True).context["job"]
    client.post(f"/jobs/{job.pk}/renew/")
    assert fresh(job).renewed_at > job.renewed_at


def test_nobody_is_mapped_to_root(admin, owner, browse):
    path = "/admin/scheduler/unixaccount/add/"
    assert (
        "never mapped to root" in browse(admin).post(path, {"user": owner.pk, "name": "root"}).text
    )


@pytest.mark.parametrize(
    ("path", "sentence"),
    [
        ("/jobs/", "No job has been submitted yet."),
        ("/jobs/?q=&sort=name", "There are no jobs."),
        ("/jobs/?q=x", "No job matches."),
        ("/jobs/?state=failed", "No job matches."),
        ("/pools/lab/", "No job is queued or running."),
    ],
)
def test_an_empty_table_blames_the_filter_only_if_there_is_one(lab, owner, browse, path, sentence):
    assert sentence in browse(owner).get(path).text
