"""Against a real Slurm, with each poll made by the test."""

import os
import pwd
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from scheduler.executors.slurm import clusters, discovery, follow, submission
from scheduler.forecasting import job_forecasts, lookahead
from scheduler.models import ExternalJob, Job, Pool, UnixAccount
from scheduler.queries import logs
from scheduler.services import (
    arrays,
    attempts,
    cycles,
    jobs,
    pools,
    quotas,
    sbatch_jobs,
    submissions,
)
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import fresh, listened, queue, time_passes
from tests.scheduler.slurm.live import cycle_and_poll, when
from tests.support.api import Api
from tests.support.slurm import Slurm
from tests.support.waiting import until

pytestmark = [pytest.mark.django_db, pytest.mark.xdist_group("slurm")]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")
WHOLE = {"nodes": 2, "cpus": 8}


class Crash(BaseException):
    pass


@pytest.fixture(scope="module")
def daemons():
    with Slurm("PrivateData=jobs") as slurm:
        yield slurm


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.clear()


@pytest.fixture
def main(slurm, admin):
    discovery.discover(clusters.discover(by=admin, conf=str(slurm.conf), read_only=False))
    return Pool.objects.get(name="main")


@pytest.fixture
def send(main, slurm, admin):
    def send(command="sleep 600", by=admin, **fields):
        return queue(main, by, command=command, **{"workdir": str(slurm.work)} | fields)

    return send


def copies_of(slurm, job):
    comments = slurm.run("squeue", "-h", "-t", "all", "-o", "%k").split()
    return sum(comments.count(f"shunter:{each.key.hex}") for each in job.attempts.all())


def crash(*args, **kwargs):
    raise Crash


def test_discovery_makes_private_pools_with_the_topology_and_can_be_repeated(main, slurm, admin):
    pools.change(main, by=admin, max_pending=7)
    found = discovery.discover(clusters.discover(by=admin, conf=str(slurm.conf)))["result"]
    assert (found["cluster"], sorted(found["pools"])) == ("lab", ["gpu", "main", "short"])
    assert (fresh(main).max_pending, main.private, main.topology.revisions.count()) == (7, True, 1)
    cycle_and_poll()
    [gpu1] = Api(admin).get("nodes/?pool=gpu").json()["results"]
    assert (gpu1["cpus"], gpu1["gpus"], gpu1["reported_labels"]) == (8, 2, ["nvlink"])


def test_only_a_superuser_names_a_configuration(django_user_model):
    staff = Api(django_user_model.objects.create_user("staff", is_staff=True))
    assert staff.post("discoveries/", {"conf": "/tmp/slurm.conf"}).status_code == 403
    assert staff.post("discoveries/", {}).status_code == 202


def test_a_job_gets_its_request_and_environment_and_no_secret(send, slurm, monkeypatch):
    monkeypatch.setenv("SHUNTER_SECRET_KEY", "hush")
    script = "#SBATCH --nodes=2 --ntasks-per-node=2\nenv; pwd; exit 3"
    job = when(send(script, cpus=4, memory_mb=700, time_limit_s=61, env={"A": "x,y\nz"}), "failed")
    output = logs.read(job).decode()
    assert {
        *("SLURM_JOB_NUM_NODES=1", "SLURM_NTASKS=2", "SLURM_CPUS_PER_TASK=2", "A=x,y", "z"),
        *("SLURM_MEM_PER_NODE=700", f"SHUNTER_JOB_ID={job.pk}", str(slurm.work)),
    } <= set(output.splitlines())
    assert "hush" not in output
    assert (job.exit_code, job.time_limit_s, len(job.placement)) == (3, 120, 1)
    assert [event.kind for event in job.events.all()] == [
        *("submitted", "handed_over", "started", "ended")
    ]


def as_sbatch_reads_it(pool, by, folder, script, **fields):
    given = {"pool": pool, "command": script, "workdir": str(folder), "sbatch": {}} | fields
    return submissions.submit([sbatch_jobs.read(given).spec], by=by)[0]


def test_tasks_files_node_lists_and_limits_reach_slurm_as_written(main, admin, slurm):
    script = """#!/bin/bash
#SBATCH --ntasks=4 --cpus-per-task=2 --output=wren-%A-%a.log --exclude=node1 --array=7
echo $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURMD_NODENAME $SLURM_ARRAY_TASK_ID $(umask; ulimit -n)
srun echo task $A"""
    more = {"umask": 0o027, "rlimits": {"nofile": 777, "cpu": -1}, "env": {"A": "a"}}
    job = when(as_sbatch_reads_it(main, admin, slurm.work, script, **more), "succeeded")
    wanted = "4 2 node2 7 0027 777\n" + "task a\n" * 4
    assert (slurm.work / f"wren-{job.pk}-7.log").read_text() == logs.read(job).decode() == wanted


@pytest.mark.parametrize(
    ("kind", "how"), [("a100", {"state": "succeeded"}), ("h100", {"code": "refused"})]
)
def test_the_type_of_gpu_reaches_slurm(main, admin, slurm, kind, how):
    script, pool = f"#!/bin/sh\n#SBATCH --gres=gpu:{kind}:2\ntrue", Pool.objects.get(name="gpu")
    assert when(as_sbatch_reads_it(pool, admin, slurm.work, script), **how).gpus == 2


@as_root
def test_a_job_runs_as_the_mapped_account_and_output_is_read_as_it(send, owner, tmp_path):
    (secret := tmp_path / "secret").write_text("root's own")
    job = when(
        send(f"id -un; ln -s {secret} x; mv x slurm-$SLURM_JOB_ID.out", owner), code="account"
    )
    assert "an admin must map one" in job.reason.message
    UnixAccount.objects.create(user=owner, name="daemon")
    ExternalJob.objects.update(due_at=timezone.now())
    job = when(job, "succeeded")
    assert b"root's own" not in logs.read(job)
    assert logs.read(when(send("id -un", owner), "succeeded")) == b"daemon\n"
    assert (
        Path(job.workdir, f"slurm-{job.external.label}.out").lstat().st_uid
        == pwd.getpwnam("daemon").pw_uid
    )


def test_a_refusal_is_the_reason_until_the_job_is_changed(send, admin, outsider):
    job = when(send("true", memory_mb=999_999), code="refused")
    assert "Slurm refused it: Memory specification can not be satisfied" in job.reason.message
    assert Api(outsider).get(f"jobs/{job.pk}/").json()["reason"]["message"] == "Slurm refused it"
    jobs.change(job, by=admin, memory_mb=100)
    when(job, "succeeded")


def test_slurms_record_of_a_refusal_is_taken_for_no_job(main, admin, slurm):
    script = "#!/bin/bash\n#SBATCH --cpus-per-task=12\ntrue"
    job = when(as_sbatch_reads_it(main, admin, slurm.work, script), code="refused")
    cycle_and_poll()
    assert (copies_of(slurm, job), fresh(job).state) == (1, "queued")
    assert "CPU count per node can not be satisfied" in fresh(job).reason.message
    jobs.change(job, by=admin, cpus=8)
    when(job, "succeeded")
    assert not Job.objects.filter(cpus=12).exists()


def test_a_suspended_job_of_shunters_says_so_until_it_ends(send, slurm, admin):
    job = when(send(), "running")
    slurm.run("scontrol", "suspend", job.external.label)
    cycle_and_poll()
    assert fresh(job).get_state_display() == "Suspended"
    jobs.cancel(job, by=admin)
    assert when(job, "cancelled").get_state_display() == "Cancelled"


def test_a_missing_folder_fails_the_job_and_is_named_as_the_likely_cause(send):
    job = when(send("true", workdir="/no/such/folder"), "failed")
    assert (job.exit_code, "working folder" in job.detail) == (None, True)


def test_the_window_keeps_shunters_order_and_orders_follow_through(send, main, slurm, admin):
    pools.change(main, by=admin, max_pending=1)
    running = when(send(**WHOLE), "running")
    pending = when(send(), code="resources")
    low, high = send(), send(priority=5)
    assert when(high, code="window").reason.blocked_by == [pending.pk]
    why = Api(admin).get(f"jobs/{low.pk}/why/").json()
    assert (why["reason"]["code"], why["position"]) == ("priority", 3)
    assert why["root_blockers"] == [running.pk]
    assert Api(admin).patch(f"jobs/{pending.pk}/", {"cpus": 2}).status_code == 409

    jobs.hold(pending, by=admin)
    when(pending, code="held")
    assert (when(high, code="resources").external.label != "", fresh(low).external_job) == (
        True,
        None,
    )
    jobs.cancel(high, by=admin)
    assert when(high, "cancelled").started_at is None
    jobs.cancel(running, by=admin)
    assert when(running, "cancelled").signal == 15
    jobs.release(pending, by=admin)
    when(pending, "running")


def test_quotas_dependencies_and_arrays_are_kept_here(send, main, admin):
    quotas.put(by=admin, pool=main, max_jobs=2)
    first = send(array="1-3")
    after = send("true", after=[first.pk], after_outcome="any")
    when(first, "running")
    assert [job.reason.code for job in Job.objects.queued().filter(external=None)] == [
        *("quota", "dependency")
    ]
    arrays.cancel(first.array, by=admin)
    when(after, "succeeded")
    assert set(first.array.jobs.values_list("state", flat=True)) <= {"cancelled", "running"}


def test_a_retry_is_another_job_in_slurm_and_the_same_one_here(send, slurm):
    job = when(send("echo try $SHUNTER_TRY; [ $SHUNTER_TRY = 2 ]", retries=1), "succeeded")
    cycle_and_poll()
    assert [line for line in logs.read(job).split(b"\n") if line.startswith(b"try")] == [
        b"try 1",
        b"try 2",
    ]
    assert (
        copies_of(slurm, job),
        Job.objects.filter(name=f"shunter-{job.pk}", started_at__gte=job.submitted_at).count(),
    ) == (2, 0)


def test_a_crash_after_sbatch_submits_nothing_twice(send, slurm, monkeypatch):
    job = send("echo once")
    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(follow, "receive", crash)
        cycle_and_poll()
    assert fresh(job).external.label == ""
    assert (logs.read(when(job, "succeeded")), copies_of(slurm, job)) == (b"once\n", 1)


def test_a_submission_that_cannot_be_confirmed_is_lost_until_it_shows_up(send, slurm, monkeypatch):
    job = send()
    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(submission, "submit", crash)
        cycle_and_poll()
    cycle_and_poll()
    assert (fresh(job).reason.code, copies_of(slurm, job)) == ("handover", 0)
    ExternalJob.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    assert "may or may not have run" in when(job, "lost").detail
    slurm.sbatch("true", f"--comment=shunter:{job.attempts.get().key.hex}")
    when(job, "succeeded")


@as_root
def test_a_marker_on_anothers_job_means_nothing(send, slurm, monkeypatch):
    job = send()
    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(submission, "submit", crash)
        cycle_and_poll()
    number = slurm.sbatch("true", f"--comment=shunter:{job.attempts.get().key.hex}", account="bin")
    cycle_and_poll()
    assert (fresh(job).external.label, ExternalJob.objects.get(number=number).mirrored) == (
        "",
        True,
    )


def test_a_large_output_keeps_its_head_and_its_tail(send, settings):
    settings.SHUNTER_MAX_OUTPUT_MB = 0.01
    output = logs.read(when(send("seq 100000"), "succeeded"))
    assert (output[:4], output[-7:], len(output) < 11_000) == (b"1\n2\n", b"100000\n", True)
    assert b"There is more in the job's output file" in output


def test_a_preview_tells_what_is_free_and_uses_none_of_slurms_ids(main, slurm, admin):
    def preview(**fields):
        spec = JobSpec(pool=main, command="true", **fields)
        found = lookahead.compute(job_forecasts.preview(spec, by=admin))["result"]
        assert found["start"] is None
        return found["note"]

    before = slurm.sbatch("sleep 600", "--exclusive")
    until(lambda: slurm.run("squeue", "-ht", "running"), "the job to start")
    cycle_and_poll()
    assert preview().endswith("1 node has enough free for it, and no job waits")
    assert "too few nodes have enough free" in preview(nodes=2)
    assert "Slurm lists too few nodes in main that could ever" in preview(memory_mb=999_999)
    assert slurm.sbatch("true") == before + 1


def test_a_read_only_pool_takes_no_job(main, admin):
    pools.change(main, by=admin, read_only=True)
    refusal = Api(admin).post("jobs/", {"pool": "main", "command": "true"})
    assert "only shows Slurm's queue" in refusal.json()["pool"][0]


def test_a_command_that_hangs_or_is_missing_leaves_the_last_state(
    send, admin, browse, settings, tmp_path, monkeypatch
):
    job = when(send(), "running")
    (tmp_path / "squeue").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    (tmp_path / "squeue").chmod(0o755)
    settings.SHUNTER_SLURM_TIMEOUT_S = 0.2
    for path, cause in (
        (tmp_path, "gave no answer within"),
        (tmp_path / "none", "is not on the PATH"),
    ):
        with monkeypatch.context() as patched:
            patched.setenv("PATH", str(path))
            cycle_and_poll()
        page = browse(admin).get(job.get_absolute_url()).text
        assert ("What is shown of lab is" in page, f"squeue {cause}" in page) == (True, True)
        assert fresh(job).is_running


def test_time_spent_waiting_in_slurm_is_not_charged_to_fair_share(send, main, admin, slurm):
    pools.change(main, by=admin, fair_share=True)
    slurm.sbatch("sleep 600", "--nodes=2", "--exclusive")
    waiting = when(send(cpus=8), code="resources")
    waiting.attempts.update(started_at=timezone.now() - timedelta(days=1))
    cycle_and_poll()
    assert sum(share.used for share in main.shares.all()) == 0
    jobs.cancel(waiting, by=admin)
    assert when(waiting, "cancelled").cause == "cancelled"
    assert sum(share.settled for share in main.shares.all()) == 0


def test_a_job_is_not_sent_to_slurm_once_its_owner_is_deactivated(send, main, slurm, admin):
    job = send()
    cycles.run(main.pk)
    assert fresh(job).reason.code == "handover"
    type(admin).objects.update(is_active=False)
    assert copies_of(slurm, when(job, code="access")) == 0


def test_a_job_that_waits_in_slurm_is_held_while_its_owner_is_deactivated(send, slurm, admin):
    blocker = slurm.sbatch("sleep 600", "--nodes=2", "--exclusive")
    job = when(send("true"), code="resources")
    type(admin).objects.update(is_active=False)
    assert "deactivated" in when(job, code="access").reason.message
    assert slurm.run("squeue", "-h", "-j", job.external.label, "-o", "%r").strip() == "JobHeldUser"
    slurm.run("scancel", str(blocker))
    type(admin).objects.update(is_active=True)
    when(job, "succeeded")


def test_a_job_that_turns_up_in_slurm_after_its_loss_is_final_is_cancelled(
    send, slurm, monkeypatch
):
    job = send()
    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(submission, "submit", crash)
        cycle_and_poll()
    ExternalJob.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    when(job, "lost")
    time_passes(hours=2)
    listened(1000)
    attempts.finalize_old_losses()
    cycle_and_poll()

    number = slurm.sbatch("sleep 600", f"--comment=shunter:{job.attempts.get().key.hex}")
    cycle_and_poll()
    until(lambda: not slurm.run("squeue", "-h", "-j", str(number)), "it to be cancelled")
    assert (fresh(job).state, ExternalJob.objects.filter(number=number).exists()) == ("lost", False)
