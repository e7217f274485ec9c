"""Dependencies of mixed kinds, and jobs that choose their nodes."""

import pytest

from scheduler.models import Job
from scheduler.services import cycles
from tests.scheduler.builders import fresh
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def queued(sbatch, farm):
    def queued(*lines):
        job = Job.objects.get(pk=sbatch(*lines).json()["id"])
        cycles.run(farm.pk)
        return fresh(job)

    return queued


def end(node, job, outcome="succeeded"):
    others = [node.runs(a.job) for a in node.row.attempts.open().exclude(job=job)]
    node.sync(node.ended(job, outcome, int(outcome != "succeeded")), *others)
    cycles.run(job.pool_id)


def standing(job):
    job = fresh(job)
    return job.reason.code if job.is_queued else job.state


@pytest.mark.parametrize(
    ("dependency", "endings", "before", "after"),
    [
        ("afterok:{a},afternotok:{b}", ["succeeded", "failed"], "dependency", "running"),
        (
            "afterok:{a},afternotok:{b}",
            ["succeeded", "succeeded"],
            "dependency",
            "dependency_never",
        ),
        ("afterok:{a}?afterok:{b}", ["failed", "succeeded"], "dependency", "running"),
        ("afterok:{a}?afterok:{b}", ["succeeded"], "dependency", "running"),
        ("afterok:{a}?afterok:{b}", ["failed", "failed"], "dependency", "dependency_never"),
        ("afterany:{a},afterok:{b}", ["failed"], "dependency", "dependency"),
        ("after:{a}:{b}", [], "running", "running"),
    ],
)
def test_a_job_starts_when_its_conditions_hold(queued, nodes, dependency, endings, before, after):
    a, b = queued("-w n1"), queued("-w n1")
    job = queued(f"-w n2 -d {dependency.format(a=a.pk, b=b.pk)}")
    assert standing(job) == before
    for awaited, outcome in zip((a, b), endings, strict=False):
        end(nodes[0], awaited, outcome)
    assert standing(job) == after


def test_the_reason_and_the_page_name_each_condition(queued, owner, browse):
    a, b = queued(), queued("--hold")
    job = queued(f"-d afterok:{a.pk},after:{b.pk}")
    assert job.reason.message == f"it waits for job {a.pk} to succeed, and job {b.pk} to start"
    assert "which must start" in browse(owner).get(job.get_absolute_url()).text


def test_one_failed_task_of_an_array_meets_afternotok(queued, nodes):
    first = queued("-a 0-1 -w n1")
    job, second = queued(f"-w n2 -d afternotok:{first.pk}"), first.array.jobs.get(array_index=1)
    end(nodes[0], first, "failed")
    assert standing(job) == "dependency"
    end(nodes[0], second)
    assert standing(job) == "running"


def test_aftercorr_waits_for_the_task_with_the_same_index(queued, nodes):
    first = queued("-a 0-1 -w n1")
    second = queued(f"-a 0-1 -w n2 -d aftercorr:{first.pk}")
    end(nodes[0], first.array.jobs.get(array_index=1))
    assert [standing(job) for job in second.array.jobs.order_by("pk")] == ["dependency", "running"]


def test_singletons_take_turns_by_owner_and_name(queued, nodes, outsider):
    theirs = {"pool": "farm", "command": "true", "name": "same", "held": True}
    Api(outsider).post("jobs/", theirs)
    jobs = [queued(f"-w n1 -d singleton -J {name}") for name in ("same", "same", "same", "other")]
    assert list(map(standing, jobs)) == ["running", "dependency", "dependency", "running"]
    end(nodes[0], jobs[0], "failed")
    assert list(map(standing, jobs[1:3])) == ["running", "dependency"]


def test_a_job_waits_for_its_own_node_and_names_who_is_there(queued):
    blocker, job = queued("-w n2 -c8"), queued("-w n2")
    assert (job.reason.code, job.reason.blocked_by) == ("resources", [blocker.pk])


def test_an_exclusive_job_shares_no_node(queued):
    small = [queued(f"-w {name}") for name in ("n1", "n2")]
    job = queued("--exclusive")
    assert job.reason.code == "resources"
    assert set(job.reason.blocked_by) <= {each.pk for each in small}


def test_a_node_that_the_pool_lacks_can_never_fit(queued):
    assert "node lists leave 0" in queued("-w n9").reason.message


def test_an_old_worker_gets_no_part_of_a_job_that_runs_once(queued, nodes):
    nodes[1].sync(runs_steps=False)
    assert [place.node_name for place in queued("-N2").placement] == ["n1", "n3"]
    assert "n2 must get a newer worker" in queued("-N3").reason.message
