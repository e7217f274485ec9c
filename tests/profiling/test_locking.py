"""A scheduler transaction that touches several runs never deadlocks with another writer."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.utils import timezone

from profiling.models import Arrival, ProfileRun
from profiling.services import intake, runs, summaries
from tests.profiling.builders import line, parse
from tests.support.waiting import until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks"),
]
JOBS = (1, 2)
each_order = pytest.mark.parametrize("jobs", [JOBS, JOBS[::-1]], ids=["ascending", "descending"])


class NodeWriter:
    resends_after_outage = True

    def admit(self, offered):
        return {series: series for series in offered}


def write_samples(jobs=JOBS):
    text = "".join(line(job=job) for job in jobs)
    return intake.store(parse(text, cluster="shunter"), NodeWriter())


def write_samples_of_one_job():
    write_samples([1])


def summarise():
    summaries.refresh(summaries.due())


def start(job):
    runs.begin([runs.JobStart(job, "", "ada", 1, 1, None, 0, None, "")], at=timezone.now())


def finish(job):
    runs.record_states({job: ("succeeded", timezone.now())})


def discard(job):
    runs.discard([job])


def is_blocking_another():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
        return cursor.fetchone() != (0,)


def interleave(scheduler_step, jobs, other_writer):
    """Runs `other_writer` in a thread, as far as it can go, between two steps of a transaction."""

    def in_thread():
        try:
            other_writer()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as threads:
        with transaction.atomic():
            scheduler_step(jobs[0])
            other = threads.submit(in_thread)
            until(lambda: other.done() or is_blocking_another())
            scheduler_step(jobs[1])
        other.result()


@each_order
@pytest.mark.parametrize(("step", "outcome"), [(start, "running"), (finish, "succeeded")])
def test_runs_are_summarised_while_their_jobs_change_state(step, outcome, jobs):
    write_samples()
    interleave(step, jobs, summarise)
    assert list(ProfileRun.objects.values_list("outcome", "samples")) == [(outcome, 1)] * 2
    assert not Arrival.objects.exists()


@each_order
@pytest.mark.parametrize("other_writer", [summarise, write_samples, write_samples_of_one_job])
def test_runs_are_discarded_while_another_writes_to_them(other_writer, jobs):
    write_samples()
    interleave(discard, jobs, other_writer)
    assert not ProfileRun.objects.exists()


@each_order
def test_samples_arrive_while_their_runs_are_being_created(jobs):
    interleave(start, jobs, write_samples)
    assert sorted(Arrival.objects.values_list("run__job", "run__user")) == [(1, "ada"), (2, "ada")]
