from datetime import timedelta

import pytest
from django.utils import timezone

from profiling.models import Arrival, ProfileRun
from profiling.services import runs

pytestmark = pytest.mark.django_db
NOW = timezone.now()


def start(job_ids, cluster=""):
    starts = [runs.JobStart(job, "", "ada", 1, 1, None, 0, None, "") for job in job_ids]
    runs.begin(starts, at=NOW, cluster=cluster)


def states_in(cluster):
    found = ProfileRun.objects.filter(cluster=cluster)
    return {run.job: (run.outcome, run.finished_at) for run in found}


@pytest.mark.parametrize(("count", "queries"), [(0, 0), (1, 1), (2, 2), (300, 2)])
def test_states_are_recorded_in_two_queries_at_most(count, queries, django_assert_num_queries):
    start(range(count + 1))
    start([0], cluster="slurm")
    states = {
        job: ("running", None) if job % 2 else ("lost", NOW + timedelta(seconds=job))
        for job in range(count)
    }
    with django_assert_num_queries(queries):
        runs.record_states(states)
    assert states_in("shunter") == states | {count: ("running", None)}
    assert states_in("slurm") == {0: ("running", None)}


def test_a_job_without_a_run_is_skipped():
    start([1])
    runs.record_states({1: ("failed", NOW), 2: ("failed", NOW)})
    assert states_in("shunter") == {1: ("failed", NOW)}


def test_runs_are_discarded_in_bulk_with_their_rows(django_assert_max_num_queries):
    start(range(100))
    start([1], cluster="slurm")
    Arrival.objects.bulk_create(Arrival(run=run, start=0) for run in ProfileRun.objects.all())
    with django_assert_max_num_queries(8):
        runs.discard(range(1, 100))
    kept = [("shunter", 0), ("slurm", 1)]
    assert sorted(ProfileRun.objects.values_list("cluster", "job")) == kept
    assert Arrival.objects.count() == 2
