"""The policies, from a request down to the rows. The engine's tests have their rules."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from scheduler.models import Attempt, Job
from scheduler.queries import blockers
from scheduler.services import array_indexes, cycles, jobs, pools
from tests.scheduler.builders import FakeNode, fresh, lease_pool, queue, submit
from tests.support.api import Api
from topology.services import import_file

pytestmark = pytest.mark.django_db


def post(user, pool="lab", **fields):
    response = Api(user).post("jobs/", {"pool": pool, **fields})
    for each in Job.objects.values_list("pool", flat=True).distinct():
        cycles.run(each)
    return response.json()


def ran_for(job, **span):
    began = timezone.now() - timedelta(**span)
    Job.objects.filter(pk=job.pk).update(started_at=began)
    Attempt.objects.filter(job=job).update(started_at=began)


def test_a_pool_has_a_default_and_a_longest_time_limit(lab, admin, owner):
    api, before = Api(admin), submit(lab, owner, held=True, time_limit_s=999)
    api.patch("pools/lab/", {"max_time_limit_s": 600})
    assert post(owner)["time_limit_s"] == 600
    assert api.patch("pools/lab/", {"default_time_limit_s": 601}).status_code == 400
    api.patch("pools/lab/", {"default_time_limit_s": 60})
    assert post(owner)["time_limit_s"] == 60
    assert "600 seconds (10 minutes)" in post(owner, time_limit_s=601)["time_limit_s"][0]
    assert Api(owner).patch(f"jobs/{before.pk}/", {"name": "x"}).json()["time_limit_s"] == 999
    assert Api(owner).patch(f"jobs/{before.pk}/", {"time_limit_s": 700}).status_code == 400


@pytest.mark.parametrize(
    ("change", "level"),
    [
        ({"cpus": 3}, 0),
        ({"gpus": 1}, 0),
        ({"time_limit_s": None}, 0),
        ({"cpus": 1}, 3),
        ({"time_limit_s": 59}, 3),
        ({"name": "x"}, 3),
    ],
)
def test_enlarging_a_queued_job_restarts_its_aging(lab, owner, change, level):
    submit(lab, owner, cpus=4)
    job = submit(lab, owner, waited=timedelta(days=3, hours=1), cpus=2, time_limit_s=60)
    younger = submit(lab, owner)
    assert Api(owner).patch(f"jobs/{job.pk}/", change).json()["effective_priority"] == level
    cycles.run(lab.pk)
    assert [blockers.position(fresh(each)) for each in (job, younger)] == (
        [1, 2] if level else [2, 1]
    )
    assert fresh(job).submitted_at == job.submitted_at


def test_a_job_has_no_place_in_the_line_until_a_cycle_has_seen_it(lab, owner):
    submit(lab, owner, cpus=4)
    seen, unseen = submit(lab, owner), queue(lab, owner, priority=9)
    assert [blockers.position(fresh(each)) for each in (seen, unseen)] == [1, None]


def test_quotas_are_set_replaced_and_removed_by_admins(lab, admin, owner):
    api, body = Api(admin), {"pool": "lab", "group": "vision", "max_cpus": 1}
    owner.groups.add(Group.objects.create(name="vision"))
    assert Api(owner).post("quotas/", body).status_code == 403
    assert api.post("quotas/", body | {"user": "owner"}).status_code == 400
    api.post("quotas/", body | {"max_jobs": 0})
    quota = api.post("quotas/", body).json()
    assert Api(owner).get("quotas/?pool=lab").json()["results"] == [quota]

    first, second = submit(lab, owner), submit(lab, owner)
    assert (second.reason.code, blockers.root_blockers(second)) == ("quota", [first.pk])
    api.delete(f"quotas/{quota['id']}/")
    cycles.run(lab.pk)
    assert fresh(second).is_running


def test_an_admin_sets_quotas_and_shares_on_the_pages(lab, admin, owner, browse):
    pools.change(lab, by=admin, fair_share=True)
    for path in ("quota/", "share/"):
        assert browse(owner).get(f"/pools/lab/limits/{path}").status_code == 403
    client = browse(admin)
    assert "no such user" in client.post("/pools/lab/limits/quota/", {"user": "nobody"}).text
    client.post("/pools/lab/limits/quota/", {"user": "owner", "max_gpus": 0})
    client.post("/pools/lab/limits/share/", {"user": "owner", "weight": 3})
    quota = lab.quotas.get()
    assert (quota.user, quota.max_gpus, lab.shares.get().weight) == (owner, 0, 3)
    assert 'value="owner"' in client.get(f"/pools/lab/limits/quota/?quota={quota.pk}").text
    assert "has no quotas" in client.post(f"/quotas/{quota.pk}/remove/", follow=True).text


@pytest.mark.parametrize("is_on_from_the_start", [True, False])
def test_under_fair_share_the_lighter_user_goes_first_and_the_page_shows_why(
    lab, admin, owner, outsider, browse, is_on_from_the_start
):
    pools.change(lab, by=admin, fair_share=is_on_from_the_start)
    ran_for(past := submit(lab, owner, cpus=4), hours=2)
    jobs.finish(past, by=owner)
    pools.change(lab, by=admin, fair_share=True)
    Api(admin).post("shares/", {"pool": "lab", "user": "owner", "weight": 2})

    holder = submit(lab, admin, cpus=4)
    heavy, light = queue(lab, owner, cpus=4), submit(lab, outsider, cpus=4)
    assert [blockers.position(fresh(job)) for job in (heavy, light)] == [2, 1]
    assert list(browse(owner).get("/pools/lab/").context["page"]) == [holder, light, heavy]
    in_queue_order = Api(owner).get("jobs/?pool=lab&state=queued&sort=turn").json()["results"]
    assert [job["id"] for job in in_queue_order] == [light.pk, heavy.pk]
    page = browse(owner).get(heavy.get_absolute_url()).text
    assert all(part in page for part in ("<b>8</b> CPU-hours", "<b>2</b> share", "<b>4</b> load"))
    jobs.finish(holder, by=admin)
    cycles.run(lab.pk)
    assert (fresh(heavy).state, fresh(light).state) == ("queued", "running")


def test_a_job_that_was_lost_and_found_is_charged_once(farm, node, admin, owner):
    pools.change(farm, by=admin, fair_share=True)
    node.start(job := submit(farm, owner))
    ran_for(job, hours=1)
    node.fall_silent()
    node.sync(node.runs(job))
    node.sync(node.ended(job))
    assert farm.shares.get(user=owner).settled == pytest.approx(3600, rel=0.01)


def test_why_follows_dependencies_across_pools_to_the_running_jobs(lab, admin, owner, browse):
    other = lease_pool(admin, "other")
    root, middle = submit(other, owner), submit(other, owner)
    last = submit(lab, owner, after=[middle.pk])
    why = Api(owner).get(f"jobs/{last.pk}/why/").json()
    assert (why["reason"]["blocked_by"], why["root_blockers"]) == ([middle.pk], [root.pk])
    steps = browse(owner).get(last.get_absolute_url()).context["steps"]
    assert [step.jobs for step in steps] == [[middle], [root]]


def test_a_dependency_that_can_never_be_met_can_be_taken_away(lab, owner):
    jobs.finish(failed := submit(lab, owner), by=owner, exit_code=1)
    job, api = submit(lab, owner, after=[failed.pk]), Api(owner)
    assert job.reason.code == "dependency_never"
    assert post(owner, after=[failed.pk], after_outcome="failure")["id"] == job.pk + 1
    assert Job.objects.last().is_running
    for circle in (job, submit(lab, owner, after=[job.pk])):
        assert "wait for itself" in api.patch(f"jobs/{job.pk}/", {"after": [circle.pk]}).text
    api.patch(f"jobs/{job.pk}/", {"after": []})
    cycles.run(lab.pk)
    assert fresh(job).is_running


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"after": [999]}, "There is no job 999"),
        ({"after": 3}, "Expected a list"),
        ({"after": list(range(1, 10_002))}, "at most 10,000"),
        ({"after_arrays": [9]}, "There is no array 9"),
        ({"after_outcome": "ok"}, "success, failure, any"),
        ({"array": "5-1"}, "must count upwards"),
        ({"array": "0-999999999"}, "at most 10,000 jobs"),
        ({"array": "1-3%0"}, "After %"),
        ({"array": "a"}, "is not an index"),
        ({"array": 0}, "from 1 to 10,000"),
        ({"array_cap": 2}, "Only an array"),
        ({"labels": ["two words"]}, "is no label"),
        ({"retry_on": ["cancelled"]}, "Choose one of"),
        ({"not_before": "soon"}, "wrong format"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(lab, owner, fields, words):
    refusal = post(owner, **fields)
    assert (refusal.keys(), words in str(refusal)) == (fields.keys(), True)
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("text", "numbers", "cap"),
    [("3", [3], None), ("0-6:3, 1,3 %2", [0, 1, 3, 6], 2), ("1-2,2-3", [1, 2, 3], None)],
)
def test_indexes_are_read_as_slurm_writes_them(text, numbers, cap):
    assert array_indexes.read(text, limit=10) == (numbers, cap)
    assert array_indexes.read(array_indexes.write(numbers), limit=10).numbers == numbers


def test_an_array_runs_within_its_cap_and_is_cancelled_whole(farm, node, owner, outsider):
    first, api = post(owner, "farm", command="x", array=5, array_cap=1), Api(owner)
    path = f"arrays/{first['array_id']}/"
    last = post(owner, "farm", command="x", after_arrays=[first["array_id"]])
    tasks = api.get(f"jobs/?array={first['array_id']}&sort=id").json()["results"]
    assert [task["array_index"] for task in tasks] == [0, 1, 2, 3, 4]
    assert (last["after"], tasks[1]["reason"]["code"]) == ([t["id"] for t in tasks], "array")

    assert Api(outsider).patch(path, {"cap": 2}).status_code == 403
    assert Api(outsider).post(path + "cancel/").status_code == 403
    api.patch(path, {"cap": 2})
    cycles.run(farm.pk)
    assert [order["spec"]["env"]["SHUNTER_ARRAY_INDEX"] for order in node.sync()] == ["0", "1"]
    assert api.post(path + "cancel/").json()["states"] == {"cancelled": 3, "running": 2}
    assert Job.objects.filter(cancel_requested=True).count() == 2
    assert api.post(f"jobs/{tasks[3]['id']}/resubmit/").json()["array_index"] == 3


def test_a_job_waits_for_its_not_before_time(lab, owner):
    job = post(owner, not_before=(timezone.now() + timedelta(hours=1)).isoformat())
    assert job["reason"]["code"] == "not_before"
    Api(owner).patch(f"jobs/{job['id']}/", {"not_before": None})
    cycles.run(lab.pk)
    assert Job.objects.get().is_running


def test_labels_come_from_a_worker_or_from_an_admin(farm, node, admin, owner, browse):
    FakeNode(farm, "n2", reported_labels=["a100"])
    job = submit(farm, owner, labels=["ib", "a100"])
    assert job.reason.message == "can never fit: no node has the label ib"
    browse(admin).post(f"/nodes/{farm.nodes.last().pk}/labels/", {"labels": "ib, old"})
    cycles.run(farm.pk)
    assert [attempt.node_name for attempt in fresh(job).placement] == ["n2"]
    assert Api(admin).patch(f"nodes/{node.row.pk}/", {"labels": ["x"]}).json()["labels"] == ["x"]


def test_each_part_of_a_job_gets_what_torchrun_needs(farm, owner):
    hosts = [FakeNode(farm, f"n{n}", gpus=2, address=f"10.0.0.{n}") for n in (1, 2)]
    submit(farm, owner, nodes=2, gpus=2, env={"MASTER_PORT": "1234"})
    for rank, host in enumerate(hosts):
        env = host.sync()[0]["spec"]["env"]
        wanted = {"MASTER_ADDR": "10.0.0.1", "MASTER_PORT": "1234", "NODE_RANK": str(rank)}
        wanted |= {"NNODES": "2", "NPROC_PER_NODE": "2"}
        assert (
            {name: env[name] for name in wanted} == {n: env[f"PET_{n}"] for n in wanted} == wanted
        )


@pytest.mark.parametrize("kind", ["SwitchName", "BlockName"])
def test_t4_no_job_spans_two_leaves_or_blocks(admin, owner, browse, kind):
    pool = lease_pool(admin, "hall", hosts="n[1-34]")
    text = "".join(f"{kind}=s{n} Nodes=n[{n},{n + 17}]\n" for n in range(1, 18))
    import_file(by=admin, name="rootless", text=text)
    assert (
        Api(admin).patch("pools/hall/", {"topology": "rootless"}).json()["topology"] == "rootless"
    )
    assert post(owner, "hall", nodes=3)["reason"]["code"] == "never_fits"
    job = submit(pool, owner, nodes=2)
    assert [attempt.node_name for attempt in job.placement] == ["n1", "n18"]
    assert "s1 \\u00b7 2 of 2 nodes" in browse(owner).get(job.get_absolute_url()).text
    assert "in use by hall" in Api(admin).delete("topologies/rootless/").text


def test_the_form_takes_the_further_options_and_an_edit_keeps_them(farm, owner, browse):
    first, client = queue(farm, owner), browse(owner)
    form = {"pool": "farm", "command": "x", "priority": 0, "nodes": 1, "cpus": 1, "gpus": 0}
    more = {"labels": "b, a", "after": f"#{first.pk}", "after_outcome": "any", "retries": 2}
    more |= {"retry_on": ["timeout"], "not_before": "2040-01-02T03:04"}
    client.post("/submit/", form | more | {"array": "1-2", "array_cap": 1})
    job = Job.objects.last()
    client.post(f"/jobs/{job.pk}/change/", form | {"name": "kept"})
    job = fresh(job)
    assert (job.name, job.labels, job.after, job.retry_on) == (
        "kept",
        ["a", "b"],
        [first.pk],
        ["timeout"],
    )
    assert (job.array_index, job.array.cap, job.not_before.year) == (2, 1, 2040)
    assert "job ids" in client.post("/submit/", form | {"after": "x"}).text
