"""A replay compares like with like, and says what it assumed."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from datasets.models import Check, Dataset
from scheduler import tasks
from scheduler.engine import swf
from scheduler.forecasting import replays
from scheduler.models import Event, EventKind, Job
from scheduler.services import jobs
from scheduler.views.replays import headline
from tests.scheduler.builders import lease_pool, queue
from tests.scheduler.test_replays import command

NO_LIMITS = Path(__file__).parents[1] / "data" / "no-requested-time.swf"
HOUR, SECOND = timedelta(hours=1), timedelta(seconds=1)


def trace(*lines):
    """Each line is (job number, submitted, ran, status)."""
    rows = (
        f"{n} {at} -1 {ran} 4 -1 -1 4 500 -1 {status}{' -1' * 7}" for n, at, ran, status in lines
    )
    return "\n".join(["; MaxProcs: 4", *rows]).encode()


def test_without_a_requested_time_the_run_time_is_the_limit_and_a_note_says_so():
    result = command(NO_LIMITS, "--policy=fcfs", "--json")
    found = json.loads(result.stdout)
    assert (found["jobs"], found["skipped"], found["mean_wait_s"]) == (3, 0, 90)
    assert "run time stands in for the requested time of 3 jobs" in result.stderr
    assert "run time stands in" in command(NO_LIMITS).output


@pytest.mark.django_db
def test_the_page_has_the_traces_notes(owner, browse):
    run = replays.start(by=owner, file=SimpleUploadedFile("t", NO_LIMITS.read_bytes()))
    tasks.replay(run.pk)
    assert "run time stands in" in browse(owner).get(run.get_absolute_url()).text


def test_a_trace_with_no_job_to_replay_exits_with_2_and_says_why():
    result = command("-", "--cpus=2", given=trace((1, 0, 100, 1)))
    assert (result.exit_code, "wider" in result.output) == (2, True)


@pytest.mark.parametrize(
    "lines",
    [
        [(1, 7, 100, 1), (1, 7, 60, 2), (1, -1, 40, 3)],
        [(1, 7, 60, 2), (1, -1, 30, 2), (1, -1, 10, 4)],
        [(1, 7, 60, 2), (1, 90, 40, 3), (1, 7, 100, 0)],
    ],
    ids=["a summary first", "no summary", "a summary last"],
)
def test_the_partial_runs_of_a_job_count_once(lines):
    workload = swf.read(trace(*lines, (2, 9, 5, 1)))
    found = [(job.submitted_at, workload.run_times[job.id]) for job in workload.jobs]
    assert (found, workload.skipped) == ([(7, 100), (9, 5)], 0)
    assert "partial run" in workload.notes[0]


def test_a_job_without_a_submit_time_is_skipped():
    assert swf.read(trace((1, -1, 5, 1), (2, 9, 5, 1))).skipped == 1


def released(job, admin, at):
    jobs.hold(job, by=admin)
    jobs.release(job, by=admin)
    job.events.filter(kind=EventKind.RELEASED).update(at=at)
    Job.objects.filter(pk=job.pk).update(edited_at=None)


def changed(job, admin, at):
    Job.objects.filter(pk=job.pk).update(edited_at=at)


def retried(job, admin, at):
    Event.objects.create(job=job, kind=EventKind.REQUEUED, at=at)


def after_another_pool(job, admin, at):
    other = queue(lease_pool(admin, "other", "m1", cpus=1), admin)
    Job.objects.filter(pk=other.pk).update(state="succeeded", finished_at=at)
    Job.objects.filter(pk=job.pk).update(after=[other.pk])


def dataset_passed(job, admin, at):
    dataset = Dataset.objects.create(name="d", asked_splits={}, layout=[])
    for passed, when in [(False, at - HOUR / 2), (True, at), (True, at + 5 * SECOND)]:
        done = {"state": "done", "result": {"passed": passed}, "heard_at": when}
        Check.objects.create(dataset=dataset, version=1, **done)
    Job.objects.filter(pk=job.pk).update(dataset="d")


@pytest.mark.django_db
@pytest.mark.parametrize("free", [released, changed, retried, after_another_pool, dataset_passed])
def test_time_in_which_no_policy_could_start_a_job_is_no_wait_in_any_row(lab, admin, owner, free):
    zero = timezone.now() - 2 * HOUR
    blocker, job = (queue(lab, owner, cpus=4) for _ in range(2))
    free(job, admin, zero + HOUR)
    for each, start in [(blocker, zero), (job, zero + HOUR + 10 * SECOND)]:
        times = {"started_at": start, "finished_at": start + HOUR + 10 * SECOND}
        Job.objects.filter(pk=each.pk).update(state="succeeded", queued_since=zero, **times)
    tasks.replay((run := replays.start(by=owner, pool=lab)).pk)
    run.refresh_from_db()
    assert [row["mean_wait_s"] for row in run.result["rows"]] == pytest.approx([5] * 5)


@pytest.mark.django_db
def test_the_page_names_the_pools_policy_and_what_it_assumed(lab, owner, browse):
    now = timezone.now()
    for cpus in (1, 99):
        job = queue(lab, owner, cpus=cpus)
        times = {"queued_since": now - HOUR, "started_at": now - HOUR / 2, "finished_at": now}
        Job.objects.filter(pk=job.pk).update(state="succeeded", reason=None, **times)
    tasks.replay((run := replays.start(by=owner, pool=lab)).pk)
    page = browse(owner).get(run.get_absolute_url()).text
    assert "The mean wait is 0.0 s under each policy. As it really ran, it was 30 min." in page
    assert "The policy of lab is strict priority" in page
    assert "nodes and quotas that the pool had on the day of the replay" in page
    assert "1 job that really ran could not start" in page


@pytest.mark.parametrize(
    ("waits", "sentence"),
    [
        ({"strict": 59.8, "fcfs": 60.1}, "The mean wait is 1 min under each policy."),
        ({"fcfs": 30, "actual": 5}, "The mean wait is 30 s. As it really ran, it was 5 s."),
        (
            {"strict": 30, "backfill": 30.2, "fcfs": 90},
            "The mean wait runs from 30 s (strict priority and backfill) to 1 min 30 s "
            "(first come, first served).",
        ),
    ],
    ids=["all equal", "the real row is no policy", "two equal"],
)
def test_equal_policies_are_named_together(waits, sentence):
    rows = [{"policy": name, "jobs": 1, "mean_wait_s": wait} for name, wait in waits.items()]
    assert headline(rows) == sentence
