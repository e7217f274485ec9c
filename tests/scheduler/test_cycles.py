import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext

from scheduler.models import Attempt, Job, Reason
from scheduler.services import cycles, jobs, nodes, submissions
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import fresh, lease_pool, queue, submit, warnings_in

pytestmark = pytest.mark.django_db
PLUGINS = "tests.scheduler.site_plugins."


def test_a_start_leaves_an_attempt_and_an_event(lab, owner):
    job = submit(lab, owner, gpus=2)
    assert (job.state, job.reason) == ("running", None)
    assert [(a.node_name, a.gpus) for a in job.placement] == [("n1", [0, 1])]
    assert [event.kind for event in job.events.all()] == ["submitted", "started"]


def test_pools_never_block_each_other(lab, admin, owner):
    submit(lab, owner, cpus=4)
    submit(lab, owner, priority=9)
    assert submit(lease_pool(admin, "other"), owner).state == "running"


def test_a_cycle_stores_the_aged_priority(lab, owner):
    submit(lab, owner, cpus=4)
    assert submit(lab, owner, waited=timedelta(days=4, hours=23)).effective_priority == 4


def test_a_job_that_could_never_fit_starts_when_a_node_joins(lab, admin, owner):
    job = submit(lab, owner, cpus=12)
    nodes.add(by=admin, pool=lab, name="big", cpus=16)
    cycles.run(lab.pk)
    assert fresh(job).state == "running"
    assert not Reason.objects.exists()


def test_an_ending_rewrites_the_shared_reason_and_no_waiting_job(lab, owner):
    holders = [submit(lab, owner, cpus=2) for _ in range(2)]
    specs = [JobSpec(pool=lab, cpus=4, priority=n % 2) for n in range(200)]
    submissions.submit(specs, by=owner)
    cycles.run(lab.pk)
    assert Reason.objects.count() == 2

    jobs.finish(holders[0], by=owner)
    with CaptureQueriesContext(connection) as queries:
        cycles.run(lab.pk)
    assert not [q for q in queries if re.match('([1-9].*)?UPDATE "?scheduler_job', q["sql"])]
    assert Reason.objects.get(code="resources").blocked_by == [holders[1].pk]


def test_a_stalled_cycle_cannot_commit_after_another_has(lab, owner):
    queue(lab, owner, cpus=4)
    stalled = cycles.make_plan(fresh(lab))
    urgent = submit(lab, owner, cpus=4, priority=9)
    with pytest.raises(cycles.StalePlan):
        cycles.commit(stalled)
    assert list(Job.objects.running()) == [urgent]


def test_submissions_and_edits_of_other_jobs_do_not_stop_a_commit(lab, owner):
    first, second = queue(lab, owner, cpus=4), queue(lab, owner)
    plan = cycles.make_plan(fresh(lab))
    queue(lab, owner, cpus=99)
    jobs.hold(second, by=owner)
    cycles.commit(plan)
    assert fresh(first).state == "running"
    assert fresh(second).reason.code == "held"


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda job, admin: jobs.cancel(job, by=admin),
        lambda job, admin: jobs.hold(job, by=admin),
        lambda job, admin: jobs.change(job, by=admin, cpus=4),
        lambda job, admin: nodes.drain(job.pool.nodes.get(), by=admin),
        lambda job, admin: nodes.remove(job.pool.nodes.get(), by=admin),
    ],
    ids=["cancelled", "held", "enlarged", "node drained", "node removed"],
)
def test_a_start_that_is_out_of_date_is_not_committed(lab, admin, meanwhile):
    job = queue(lab, admin)
    plan = cycles.make_plan(fresh(lab))
    meanwhile(job, admin)
    with suppress(cycles.StalePlan):
        cycles.commit(plan)
    assert not Attempt.objects.exists()
    assert fresh(job).state != "running"


def test_a_cancel_costs_only_its_own_start_and_an_edit_those_after_it(lab, owner):
    cancelled, kept, edited, behind = (queue(lab, owner, priority=-n) for n in range(4))
    plan = cycles.make_plan(fresh(lab))
    jobs.cancel(cancelled, by=owner)
    jobs.change(edited, by=owner, cpus=3)
    cycles.commit(plan)
    assert [fresh(job).state for job in (kept, edited, behind)] == ["running", "queued", "queued"]


@pytest.mark.django_db(transaction=True)
def test_racing_cycles_submissions_and_endings_never_oversubscribe(lab, owner, caplog):
    def churn(thread):
        most = 0
        for turn in range(15):
            queue(lab, owner, cpus=1 + (thread + turn) % 3, priority=turn % 3)
            cycles.run(lab.pk)
            most = max(most, Attempt.objects.open().aggregate(n=Sum("job__cpus"))["n"] or 0)
            if job := Job.objects.running().first():
                jobs.finish(job, by=owner)
        connection.close()
        return most

    with ThreadPoolExecutor(4) as threads:
        assert 1 <= max(threads.map(churn, range(4))) <= 4
    assert not warnings_in(caplog)
    assert Attempt.objects.count() == Job.objects.exclude(started_at=None).count() > 10


def test_a_sites_plugin_gives_its_own_reason_and_blocks_nobody(settings, lab, owner, outsider):
    settings.SHUNTER_PLUGINS = [PLUGINS + "NoGpusForOutsiders"]
    refused = submit(lab, outsider, gpus=1, priority=9)
    assert (refused.reason.scheduler, refused.reason.code) == ("NoGpusForOutsiders", "licence")
    assert submit(lab, owner, gpus=1).state == "running"


def test_reasons_with_the_same_words_keep_their_own_blockers(settings, lab, owner):
    settings.SHUNTER_PLUGINS = [PLUGINS + "SameWordsOtherBlockers"]
    for job in [submit(lab, owner) for _ in range(3)]:
        assert fresh(job).reason.blocked_by == [job.pk + 100]


def test_a_refresh_error_shows_on_the_pools_page_until_it_is_fixed(settings, lab, owner, browse):
    settings.SHUNTER_PLUGINS = [PLUGINS + "InventoryIsDown"]
    job = submit(lab, owner)
    page = browse(owner).get(lab.get_absolute_url()).text
    assert "The last cycle failed" in page
    assert "InventoryIsDown (plugin 10) failed in refresh" in page
    assert "<b>does not</b>" not in page

    settings.SHUNTER_PLUGINS = []
    cycles.run(lab.pk)
    assert (fresh(lab).cycle_error, fresh(job).state) == ("", "running")


@pytest.mark.parametrize(("name", "words"), [("Missing", "cannot load"), ("Idle", "needs a name")])
def test_a_bad_plugin_stops_start_up_and_is_named(settings, name, words):
    settings.SHUNTER_PLUGINS = [PLUGINS + name]
    with pytest.raises(CommandError, match=f"SHUNTER_PLUGINS.*({words}.*{name}|{name}.*{words})"):
        call_command("check")
