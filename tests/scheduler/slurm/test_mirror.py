from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from core.services import runs
from scheduler.executors.slurm.formats.queue import Ending
from scheduler.executors.slurm.locks import locked_cluster
from scheduler.forecasting import lookahead
from scheduler.models import Cluster, Event, Job, JobArray, JobForecast, Node, Pool, UnixAccount
from scheduler.queries import load
from scheduler.services import cycles, pools
from tests.profiling.builders import line, take
from tests.scheduler.builders import assert_histories_are_whole, fresh, submit
from tests.scheduler.slurm import recorded
from tests.scheduler.slurm.recorded import entries, job, labels, poll
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def changed(label, listed=None, **fields):
    listed = listed or entries()
    return listed | {label: listed[label]._replace(**fields)}


@pytest.mark.parametrize("version", recorded.VERSIONS)
def test_each_waiting_job_has_a_reason_and_the_right_blockers(cluster, owner, version):
    poll(cluster, version=version)
    api = Api(owner)

    def why(label):
        found = api.get(f"jobs/{job(label).pk}/why/").json()
        reason = found["reason"]
        blockers = sorted(labels(reason["blocked_by"])), reason["figures"]["inferred"]
        return reason["code"], found["position"], *blockers, sorted(labels(found["root_blockers"]))

    holders = ["5", "7_1", "7_2"]
    assert why("10") == ("resources", 1, holders, True, holders)
    assert why("11") == ("priority", 2, ["10"], True, holders)
    assert why("12") == ("priority", 3, ["10", "11"], True, holders)
    assert why("14") == ("dependency", None, ["5"], False, ["5"])
    assert why("7_9") == ("array", None, holders[1:], False, holders[1:])
    assert {label: why(label)[0] for label in ("15", "16", "17", "18", "19", "25", "28")} == {
        "15": "dependency_never",
        "16": "held",
        "17": "held",
        "18": "not_before",
        "19": "never_fits",
        "25": "never_fits",
        "28": "unavailable",
    }
    assert job("13").reason.message.endswith("available: gpu1 is drained")
    assert f"job {job('2').pk} had to succeed" in job("15").reason.message
    assert not Job.objects.queued().filter(reason=None).exists()


@pytest.mark.parametrize("version", recorded.VERSIONS)
def test_every_job_and_pool_has_a_page_and_an_answer(cluster, owner, browse, version):
    poll(cluster, version=version)
    answers = Api(owner).get("jobs/").json()["results"]
    assert {each["slurm"]["id"]: each["name"] for each in answers} == {
        label: entry.name for label, entry in entries(version).items()
    }
    for each in [*Pool.objects.all(), *Job.objects.exclude(array_index__gt=3)]:
        assert browse(owner).get(each.get_absolute_url()).status_code == 200
    page = browse(owner).get(job("12").get_absolute_url()).text
    assert "It is third in line: Slurm puts 2 jobs before it." in page
    assert page.count(">Inferred<") == 2


def test_a_mirrored_job_reads_like_any_other(cluster, owner):
    poll(cluster)
    found = Api(owner).get(f"jobs/{job('5').pk}/").json()
    assert (found["owner"], found["state"], found["workdir"]) == ("owner", "running", "/home/alice")
    assert found["placement"] == [{"node": "node1", "gpus": []}, {"node": "node2", "gpus": []}]
    assert found["slurm"] == {
        "cluster": "lab",
        "id": "5",
        "account": "alice",
        "priority": 4294901755,
        "mirrored": True,
        "suspended": False,
    }
    array = Api(owner).get(f"arrays/{job('7_1').array_id}/").json()
    assert (array["size"], array["cap"], array["states"]) == (12, 2, {"queued": 10, "running": 2})
    assert [each["slurm"]["id"] for each in Api(owner).get("jobs/?q=7_3").json()["results"]] == [
        "7_3"
    ]


def test_slurms_estimate_is_shown_as_slurms(cluster, owner, browse):
    poll(cluster, changed("10", estimate=4_000_000_000))
    known, unknown = (Api(owner).get(f"jobs/{job(n).pk}/why/").json() for n in ("10", "11"))
    assert (known["expected_start"], known["estimated_by"]) == ("2096-10-02T07:06:40Z", "slurm")
    assert (unknown["expected_start"], unknown["suggestions"]) == (None, [])
    assert "Slurm&#x27;s own estimate" in browse(owner).get(
        job("10").get_absolute_url()
    ).text.replace("'", "&#x27;")


def test_a_queue_that_has_not_changed_writes_only_to_its_cluster(cluster):
    poll(cluster)
    cycles.run(job("5").pool_id)
    with CaptureQueriesContext(connection) as queries:
        poll(cluster)
    writes = [
        each["sql"] for each in queries if any(w in each["sql"][:30] for w in ("UPDATE", "INSERT"))
    ]
    assert writes
    assert [sql for sql in writes if not sql.startswith('UPDATE "scheduler_cluster"')] == []


def test_a_task_keeps_its_row_when_it_starts_and_ends(cluster):
    poll(cluster)
    task, count = job("7_3"), Job.objects.count()
    running = changed("7_3", state="running", number=29, started_at=1798200700, hosts="node2")
    poll(cluster, running)
    assert (fresh(task).state, fresh(task).reason) == ("running", None)
    assert "7_3" in labels(job("7_4").reason.blocked_by)
    poll(cluster, changed("7_3", running, state="failed", ending=Ending(1798200760, 2)))
    assert [event.text for event in task.events.all()] == [
        *("Submitted straight to Slurm, as 7_3", "Started on node2", "Failed with exit code 2")
    ]
    assert Job.objects.count() == count


def test_a_task_that_slurm_requeues_after_its_final_ending_is_another_job(cluster):
    ended = changed("7_3", state="failed", started_at=1798200700, ending=Ending(1798200760, 2))
    poll(cluster, ended)
    first = job("7_3")
    poll(cluster)
    assert (fresh(first).state, fresh(first).final, job("7_3").state) == ("failed", True, "queued")
    assert (job("7_3").array, job("7_3").array.size) == (first.array, 12)


def test_a_job_that_slurm_restarts_between_two_polls_is_requeued_and_started(cluster):
    poll(cluster)
    poll(cluster, changed("5", started_at=entries()["5"].started_at + 60))
    kinds = [event.kind for event in job("5").events.all()]
    assert kinds == ["submitted", "started", "requeued", "started"]


def test_a_job_that_vanishes_is_lost_and_one_that_had_ended_stays_as_it_was(cluster):
    poll(cluster)
    count = Job.objects.count()
    poll(cluster, {})
    assert [job(label).state for label in ("1", "5", "10")] == ["succeeded", "lost", "lost"]
    assert "how it ended is not known" in job("5").detail
    assert (job("1").final, job("5").final, job("5").cause) == (True, False, "unlisted")
    poll(cluster, {"5": entries()["5"]})
    assert (job("5").state, job("5").detail, Job.objects.count()) == ("running", "", count)
    assert_histories_are_whole()


@pytest.mark.parametrize(
    ("label", "unseen_s", "min_job_age_s", "state"),
    [
        ("7_5", 5, 300, "cancelled"),
        ("7_5", 9000, 0, "cancelled"),
        ("7_5", 301, 300, "lost"),
        ("7_5", 5, None, "lost"),
        ("7_1", 5, 300, "lost"),
        ("10", 5, 300, "lost"),
    ],
)
def test_only_a_waiting_task_that_cannot_have_run_unseen_was_cancelled(
    cluster, label, unseen_s, min_job_age_s, state
):
    poll(cluster)
    seen_at = timezone.now() - timedelta(seconds=unseen_s)
    Cluster.objects.update(seen_at=seen_at, min_job_age_s=min_job_age_s)
    poll(cluster, {each: entry for each, entry in entries().items() if each != label})
    assert (job(label).state, job(label).final) == (state, state == "cancelled")
    assert_histories_are_whole()


def test_a_task_beyond_those_that_are_read_is_not_taken_for_cancelled(cluster, settings):
    Cluster.objects.update(min_job_age_s=300)
    poll(cluster)
    settings.SHUNTER_MAX_SUBMISSION = 8
    poll(cluster, {each: entry for each, entry in entries().items() if each not in ("7_5", "7_12")})
    assert (job("7_5").state, job("7_12").final) == ("cancelled", False)


def test_the_forms_preview_does_not_claim_that_a_job_would_wait(cluster, admin, browse):
    poll(cluster)
    form = {"pool": "main", "priority": 0, "nodes": 1, "cpus": 2, "gpus": 0}
    browse(admin).post("/previews/", form)
    runs.perform(JobForecast, pk := JobForecast.objects.get().pk, lambda r, _: lookahead.compute(r))
    page = browse(admin).get(f"/previews/{pk}/").text
    assert "<b>There is no expected start</b>: only Slurm can tell" in page
    assert "1 node has enough free for it" in page


def test_a_pools_count_of_running_jobs_has_those_that_slurm_never_had(cluster, lab, owner):
    poll(cluster, changed("5", pause="SUSPENDED"))
    submit(lab, owner)
    cycles.run(lab.pk)
    counts = {each.pool.name: (each.running, each.suspended) for each in load.of_all_pools()}
    assert (counts["lab"], counts["main"][1]) == ((1, 0), 1)


def test_a_node_in_two_partitions_is_down_once(cluster, owner, browse):
    poll(cluster, sinfo=[host._replace(is_down=host.name == "node1") for host in recorded.nodes()])
    assert "Down: 1 node." in browse(owner).get("/status/").text


@pytest.mark.parametrize("given", [{"name": "again", "partition": "main"}, {"name": "extra"}])
@pytest.mark.parametrize("names_cluster", [False, True])
def test_a_second_pool_for_a_partition_is_refused_on_the_admin_site(
    cluster, admin, browse, given, names_cluster
):
    pools.create(by=admin, name="other", executor="slurm", partition="extra")
    form = browse(admin).get(path := "/admin/scheduler/pool/add/").context["adminform"].form
    data = {field.name: field.value() for field in form if field.value() is not None}
    data |= given | {"executor": "slurm", "cluster": cluster.pk if names_cluster else ""}
    assert "That partition already has a pool." in browse(admin).post(path, data).text
    assert browse(admin).post(path, data | {"partition": "free"}).status_code == 302


def test_an_id_that_slurm_uses_again_is_another_job(cluster):
    poll(cluster)
    first = job("5")
    poll(cluster, changed("5", account="bob"))
    assert (fresh(first).state, job("5").state, job("5").owner) == ("lost", "running", None)


def test_a_long_line_shares_one_reason_beyond_its_first_hundred(cluster):
    pattern = entries()["11"]
    poll(cluster, {n: pattern._replace(label=str(n), number=n) for n in range(100, 400)})
    assert Job.objects.values("reason").distinct().count() == 101
    assert job("399").reason.message == "Slurm puts at least 100 jobs before it"
    assert labels(job("102").reason.blocked_by) == ["100", "101"]


@pytest.mark.parametrize(
    ("dependency", "blockers", "words"),
    [
        ("afterany:7_*(unfulfilled)", 12, "and 9 more to end"),
        ("afterok:7_2(unfulfilled)?after:10+5(unfulfilled)", 2, "to succeed, or for job"),
        ("afterok:999(unfulfilled)", 0, "Slurm's condition afterok:999"),
    ],
)
def test_dependencies_name_the_awaited_jobs(cluster, dependency, blockers, words):
    poll(cluster, changed("14", dependency=dependency))
    assert job("14").reason.blocked_by_count == blockers
    assert words in job("14").reason.message


def test_a_change_of_the_mapping_reaches_jobs_that_slurm_has_forgotten(cluster, outsider):
    poll(cluster)
    poll(cluster, {})
    UnixAccount.objects.all().delete()
    UnixAccount.objects.create(user=outsider, name="bob")
    poll(cluster, {})
    assert (job("1").owner, job("4").owner) == (None, outsider)


def test_mirrored_jobs_and_nodes_are_read_only_even_to_an_admin(cluster, admin, owner):
    poll(cluster)
    api, pk = Api(admin), job("10").pk
    refusals = [
        *(api.post(f"jobs/{pk}/{action}/") for action in ("cancel", "hold", "release")),
        api.patch(f"jobs/{pk}/", {"cpus": 1}),
        api.post(f"arrays/{job('7_1').array_id}/cancel/"),
        api.post(f"nodes/{Node.objects.first().pk}/drain/"),
        api.post("pools/main/join-token/"),
        Api(owner).post(f"jobs/{job('1').pk}/resubmit/"),
    ]
    assert [each.status_code for each in refusals] == [409] * 8
    assert "Use scancel or scontrol on 10" in refusals[0].json()["detail"]


def test_nodes_follow_sinfo(cluster, owner, browse):
    poll(cluster)
    assert "14 of 16" in browse(owner).get("/pools/main/").text
    gpu1, node1, *_ = recorded.nodes()
    poll(cluster, sinfo=[gpu1._replace(is_drained=False), node1._replace(is_down=True)])
    assert list(Node.objects.order_by("name").values_list("name", "state", "drained")) == [
        ("gpu1", "up", False),
        ("node1", "down", False),
    ]
    assert set(Event.objects.filter(job=None).values_list("kind", flat=True)) == {
        *("node_down", "node_resumed")
    }


def test_a_job_here_can_wait_for_one_of_slurms(cluster, lab, owner):
    poll(cluster)
    ours = submit(lab, owner, after=[job("11").pk])
    roots = Api(owner).get(f"jobs/{ours.pk}/why/").json()["root_blockers"]
    assert sorted(labels(roots)) == ["5", "7_1", "7_2"]
    poll(cluster, changed("11", state="succeeded", ending=Ending(1798200760, 0)))
    cycles.run(lab.pk)
    assert fresh(ours).is_running


def test_samples_attach_to_their_job_whichever_comes_first(cluster, owner, home):
    Cluster.objects.update(profile_database="c")
    run = take("".join(line("RSS=1024i,CPUTime=3", at, job=5) for at in range(60)))
    poll(cluster)
    profile = Api(owner).get(f"jobs/{job('5').pk}/profile/").json()
    assert (profile["id"], profile["local_job"]) == (run.pk, job("5").pk)
    assert (profile["name"], profile["user"], profile["cpus"]) == ("train model v2", "owner", 6)
    assert profile["cpu_efficiency"] == pytest.approx(0.5, abs=0.05)
    poll(cluster, {})
    assert fresh(run).outcome == "lost"


def test_a_worker_that_was_overtaken_writes_nothing(cluster):
    with locked_cluster(cluster.pk) as stalled:
        with locked_cluster(cluster.pk) as second:
            assert second is None
        Cluster.objects.update(claimed_until="2020-01-01T00:00:00Z")
        poll(cluster)
        recorded.polling.apply_listing(stalled, [], [])
    assert job("5").is_running


def test_deleting_a_pool_takes_its_mirrored_jobs_along(cluster, admin):
    poll(cluster)
    assert Api(admin).delete("pools/gpu/").status_code == 204
    poll(cluster)
    assert not Job.objects.filter(external__label="6").exists()


@pytest.mark.parametrize("outcome", ["success", "failure", "any"])
def test_a_job_that_waits_for_one_of_a_deleted_pool_is_told_so(cluster, lab, admin, outcome):
    poll(cluster)
    awaited = job("5").pk
    ours = submit(lab, admin, after=[awaited], after_outcome=outcome)
    assert Api(admin).delete("pools/main/").status_code == 204
    cycles.run(lab.pk)
    assert fresh(ours).reason.code == "dependency_never"
    assert f"job {awaited} had to" in fresh(ours).reason.message
    assert fresh(ours).reason.message.endswith("was deleted")


def test_a_dependency_that_was_met_stays_met_when_its_pool_is_deleted(cluster, lab, admin):
    poll(cluster)
    ours = submit(lab, admin, after=[job("1").pk], held=True)
    Api(admin).delete("pools/main/")
    Api(admin).post(f"jobs/{ours.pk}/release/")
    cycles.run(lab.pk)
    assert fresh(ours).is_running


def test_a_deleted_pool_leaves_no_array_and_one_left_earlier_is_refused_cleanly(cluster, admin):
    poll(cluster)
    array_id, left_over = job("7_1").array_id, JobArray.objects.create(size=3)
    Api(admin).delete("pools/main/")
    assert Api(admin).post(f"arrays/{array_id}/cancel/").status_code == 404
    assert Api(admin).post(f"arrays/{left_over.pk}/cancel/").status_code == 409
    assert Api(admin).patch(f"arrays/{left_over.pk}/", {"cap": 1}).status_code == 409
