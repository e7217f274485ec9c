"""Reading sacct, where a real one cannot be made to misbehave on cue."""

from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler.executors.slurm import history
from scheduler.executors.slurm.commands import Commands, SlurmError
from scheduler.executors.slurm.formats.accounting import PastTry
from scheduler.executors.slurm.locks import locked_cluster
from scheduler.models import Cluster, Job
from scheduler.services import accounting, pools
from tests.scheduler.slurm.recorded import poll
from tests.scheduler.slurm.test_likely_starts import WHOLE, entry
from tests.scheduler.test_usage import usage

pytestmark = pytest.mark.django_db
CPUS = WHOLE.nodes * WHOLE.cpus


@pytest.fixture
def sacct(cluster, monkeypatch):
    """The tries that it has. Like one with a MaxQueryTimeRange, it refuses a long stretch."""

    def ended_between(_, since, until):
        if until - since > timedelta(days=3):
            raise SlurmError("sacct failed: Too wide of a date range in query")
        return [t for t in tries if since.timestamp() <= t.entry.ending.at <= until.timestamp()]

    tries = []
    monkeypatch.setattr(Commands, "ended_between", ended_between)
    Cluster.objects.update(has_accounting=True, accounts_gpus=True, configured_at=timezone.now())
    return tries


def past(number, **fields):
    ended = entry(number, "succeeded", ran_s=3600, **fields)
    return PastTry(ended, False, None, CPUS, 0, 3600, None)


def read(cluster, times=30):
    """Usage is stored between reads, as its own timer would."""
    for _ in range(times):
        Cluster.objects.update(history_read_at=timezone.now() - history.INTERVAL)
        with locked_cluster(cluster.pk) as lock:
            if stretch := history.read(lock):
                history.store(lock, stretch)
        accounting.store_due()


def hours(user):
    return usage(user)["total"]["cpu_hours"] / CPUS


def test_refused_stretches_delay_the_import_and_it_owns_up_meanwhile(cluster, admin, sacct):
    sacct += [past(n, ago_s=n * 86_400) for n in range(1, 29)]
    poll(cluster, {"2": sacct[1].entry._replace(request=WHOLE._replace(cpus=1))})
    read(cluster, 3)
    assert Cluster.objects.get().history_error
    assert not usage(admin)["complete"]
    read(cluster)
    assert (usage(admin)["complete"], hours(admin), Job.objects.count()) == (True, 28, 28)


def test_a_job_lost_while_it_seemed_to_wait_counts_once_however_often_it_is_read(
    cluster, admin, sacct
):
    sacct.append(past(1, ago_s=9000))
    poll(cluster, {"1": entry(1, "queued", submitted_at=sacct[0].entry.submitted_at)})
    poll(cluster, {})
    Job.objects.update(final=True, finished_at=timezone.now() - timedelta(hours=1))
    read(cluster)
    pools.create(by=admin, name="new", executor="slurm")
    assert Cluster.objects.get().history_until is None
    read(cluster)
    assert (hours(admin), Job.objects.get().usage_pending) == (1, False)


def test_a_start_that_slurm_moved_is_the_same_try(cluster, admin, sacct):
    seen = entry(1, "succeeded", ago_s=9300, ran_s=3900)
    sacct.append(past(1, ago_s=9000, submitted_at=seen.submitted_at))
    poll(cluster, {"1": seen})
    read(cluster)
    assert hours(admin) == 1


def test_a_job_that_vanished_in_an_outage_counts_until_it_was_last_seen(cluster, admin):
    poll(cluster, listed := {"1": entry(1, "running", ago_s=50 * 3600)})
    Cluster.objects.update(seen_at=timezone.now() - timedelta(hours=48))
    poll(cluster, {})
    assert hours(admin) == pytest.approx(2, abs=0.01)
    poll(cluster, listed)
    assert hours(admin) == pytest.approx(50, abs=0.01)
