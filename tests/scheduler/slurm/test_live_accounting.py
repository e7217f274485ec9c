"""Past jobs, endings, usage and likely starts, against a real Slurm with slurmdbd."""

import time
from collections import Counter

import pytest
from django.db.models import F
from django.utils import timezone

from scheduler import tasks
from scheduler.executors.slurm import clusters, discovery, history
from scheduler.executors.slurm.commands import Commands, SlurmError
from scheduler.models import Cluster, ExternalTry, Job, Pool
from scheduler.services import accounting
from tests.scheduler.builders import assert_histories_are_whole, fresh, submit
from tests.scheduler.slurm.live import cycle_and_poll, when
from tests.scheduler.test_usage import column, usage
from tests.support.slurm import Slurm
from tests.support.waiting import until

pytestmark = [pytest.mark.django_db, pytest.mark.xdist_group("slurmdbd")]
BUSY = "timeout 1 sh -c 'while :; do :; done'; sleep 1"
ODD_NAME = "\nodd|name"


@pytest.fixture(scope="module")
def daemons():
    with Slurm("PriorityType=priority/basic", accounting=True) as slurm:
        yield slurm


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.clear()


def connect(slurm, admin):
    discovery.discover(clusters.discover(by=admin, conf=str(slurm.conf), read_only=False))
    read_history()


def read_history():
    Cluster.objects.update(history_read_at=timezone.now() - history.INTERVAL)
    until(lambda: cycle_and_poll() or not Cluster.objects.get().is_reading_history, "sacct")


def sacct(slurm, columns, *options):
    text = slurm.run("sacct", "-anPXD", "--noconvert", "-S", "now-1days", "-o", columns, *options)
    return [line.split("|") for line in text.splitlines()]


def has_state(slurm, number, state):
    def check():
        return [said.split()[0] for [said] in sacct(slurm, "State", f"-j{number}")[-1:]] == [state]

    until(check, f"{number} to be {state} in sacct", every_s=0.2)


def hide(monkeypatch, *numbers):
    """squeue forgets the jobs at once. With MinJobAge, that would take up to a minute."""
    listing = Commands.queue
    monkeypatch.setattr(
        Commands, "queue", lambda self: [e for e in listing(self) if e.number not in numbers]
    )


def test_usage_agrees_with_sacct_for_past_mirrored_requeued_and_own_jobs(slurm, admin, monkeypatch):
    past = slurm.sbatch(BUSY, "-pgpu", "--gpus=2", "-J", ODD_NAME)
    array = slurm.sbatch("sleep 1; exit 3", "--array=1-2", "-c2")
    uneven = slurm.sbatch("sleep 2", "-N2", "-n3")
    has_state(slurm, past, "COMPLETED"), has_state(slurm, uneven, "COMPLETED")
    until(lambda: not slurm.run("squeue", "-h"), "the array's end")
    hide(monkeypatch, *map(int, slurm.run("squeue", "-h", "-tall", "-o%A").split()))
    connect(slurm, admin)

    requeued, paused = slurm.sbatch("sleep 600", "-c4"), slurm.sbatch("sleep 600", "-c3")
    own = submit(Pool.objects.get(name="gpu"), admin, command="sleep 2; exit 1", gpus=1, retries=1)
    when(requeued, "running"), when(paused, "running")
    slurm.run("scontrol", "suspend", str(paused))
    time.sleep(2)
    slurm.run("scontrol", "resume", str(paused))
    slurm.run("scontrol", "requeue", str(requeued))
    when(requeued, "queued")
    until(lambda: "PENDING" in slurm.run("squeue", "-ho%T", f"-j{requeued}"), "the requeue")
    # Slurm can lose a job that starts again within the second in which it was stopped.
    slurm.run("scontrol", "update", f"JobId={requeued}", "StartTime=now+3")
    when(requeued, "running"), when(own, "failed")
    slurm.run("scancel", str(requeued), str(paused))
    when(requeued, "cancelled"), when(paused, "cancelled")
    has_state(slurm, requeued, "CANCELLED"), has_state(slurm, paused, "CANCELLED")
    has_state(slurm, fresh(own).external.number, "FAILED")
    read_history(), read_history()

    cpu_s, gpu_s, tries = Counter(), Counter(), 0
    for pool, held, elapsed, tres in sacct(slurm, "Partition,CPUTimeRAW,ElapsedRaw,AllocTRES"):
        gpus = dict(each.split("=") for each in tres.split(",") if each).get("gres/gpu", 0)
        cpu_s[pool] += int(held)
        gpu_s[pool] += int(elapsed) * int(gpus)
        tries += bool(tres)

    def check():
        for name, seconds in {"cpu_hours": cpu_s, "gpu_hours": +gpu_s}.items():
            hours = {pool: pytest.approx(s / 3600) for pool, s in seconds.items()}
            assert column(admin, name, group_by="pool") == hours
        assert usage(admin)["total"]["starts"] == tries

    check()
    monkeypatch.setattr(accounting, "DELAY", 0 * accounting.DELAY)
    Cluster.objects.update(history_until=F("history_read_at"))
    time.sleep(1)
    tasks.store_usage()
    assert not Job.objects.filter(usage_pending=True).exists()
    check()

    imported = Job.objects.get(external__label=past)
    assert (imported.name, imported.state, imported.gpus) == (ODD_NAME, "succeeded", 2)
    assert 0 < imported.external_tries.get().cpu_time_s < 2
    assert Job.objects.get(external__label=f"{array}_2").exit_code == 3
    assert Job.objects.get(external__label=requeued).external_tries.count() == 2
    assert own.external_tries.count() == 2
    assert ExternalTry.objects.get(job__external__label=paused).suspended_s >= 1
    assert_histories_are_whole()


def test_a_job_that_vanishes_gets_its_real_ending_and_does_not_run_again(slurm, admin, monkeypatch):
    connect(slurm, admin)
    script = f"until [ -e {slurm.work}/go ]; do sleep 0.1; done"
    mirrored = when(slurm.sbatch(f"{script}; exit 7", "-pgpu", "--gpus=1"), "running")
    own = when(submit(Pool.objects.get(name="main"), admin, command=script, retries=1), "running")
    (slurm.work / "go").touch()
    has_state(slurm, mirrored.external.number, "FAILED")
    has_state(slurm, own.external.number, "COMPLETED")
    hide(monkeypatch, mirrored.external.number, own.external.number)
    cycle_and_poll()
    endings = [(j.state, j.exit_code, j.try_number, j.final) for j in map(fresh, (mirrored, own))]
    assert endings == [("failed", 7, 1, True), ("succeeded", 0, 1, True)]


def test_a_failing_sacct_is_told_of_and_a_loss_is_put_right_later(slurm, admin, monkeypatch):
    connect(slurm, admin)
    job = when(number := slurm.sbatch("sleep 600"), "running")
    slurm.run("scancel", str(number))
    has_state(slurm, number, "CANCELLED")
    hide(monkeypatch, number)
    with monkeypatch.context() as outage:
        outage.setattr(Commands, "_sacct", refuse)
        assert when(job, "lost").final is False
    assert (Cluster.objects.get().error, "no slurmdbd" in usage(admin)["notes"][-1]) == ("", True)
    read_history()
    assert (fresh(job).state, usage(admin)["notes"]) == ("cancelled", [])


def refuse(*_):
    raise SlurmError("sacct failed: no slurmdbd")
