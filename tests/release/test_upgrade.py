"""What the release stored opens whole under today's code, and its jobs carry on."""

import signal
from contextlib import ExitStack

import pytest

from tests.release.comparison import assert_nothing_lost
from tests.release.processes import run, without_scheduling
from tests.release.upgrade import record
from tests.support import servers
from tests.support.revisions import WORKING_TREE
from tests.support.service import Service
from tests.support.waiting import until

STATES_BEFORE = {
    "queued": [
        *("queued", "held", "dependant", "a user's", "queued lease"),
        *("queued in Slurm", "held before Slurm", "queued mirrored"),
    ],
    "running": [
        *("running", "ends during the upgrade", "running lease"),
        *("running in Slurm", "running mirrored"),
    ],
    "succeeded": ["succeeded", "retried", "array", "finished lease", "ended mirrored"],
    "failed": ["failed", "ended in Slurm"],
    "cancelled": ["cancelled while queued", "cancelled while running"],
    "timeout": ["timed out"],
    "lost": ["lost with its supervisor", "lost with its node", "lost lease"],
}


def assert_ran_once_to_its_end(site, name):
    job = site.service.wait_for(site.jobs[name], "failed")
    assert (job["exit_code"], job["try_number"], site.runs(name)) == (7, 1, 1)
    assert site.service.output(job["id"]) == "before\nafter\n"


def test_the_old_site_has_jobs_in_every_state_on_every_executor(upgrade):
    found = {
        name: upgrade.before["admin"][f"/api/v1/jobs/{job_id}/"]["body"]["state"]
        for name, job_id in upgrade.site.jobs.items()
    }
    assert found == {name: state for state, names in STATES_BEFORE.items() for name in names}


@pytest.mark.parametrize("caller", ["admin", "user"])
def test_all_that_the_old_api_said_of_each_object_is_still_said(upgrade, caller):
    assert_nothing_lost(upgrade.before[caller], upgrade.after[caller])


def test_every_metric_and_label_is_kept(upgrade):
    assert_nothing_lost(upgrade.before["metrics"], upgrade.after["metrics"])


def test_jobs_that_run_across_the_upgrade_end_rightly_and_free_the_queue(upgrade):
    site, service = upgrade.site, upgrade.site.service
    assert_ran_once_to_its_end(site, "ends during the upgrade")
    assert service.get(f"jobs/{site.jobs['queued']}/")["state"] == "queued"
    site.open_gate("running")
    assert_ran_once_to_its_end(site, "running")
    service.post(f"jobs/{site.jobs['held']}/release/")
    for name in ("queued", "dependant", "held"):
        service.wait_for(site.jobs[name], "succeeded")
    assert service.output(site.jobs["queued"]) == "at last\n"
    assert service.get(f"jobs/{site.jobs['running']}/profile/")["samples"]


def test_a_job_lost_before_the_upgrade_is_found_when_its_old_worker_returns(upgrade):
    site = upgrade.site
    upgrade.silent_worker.send_signal(signal.SIGCONT)
    site.service.wait_for(site.jobs["lost with its node"], "running")
    site.open_gate("lost with its node")
    assert_ran_once_to_its_end(site, "lost with its node")


def test_a_lease_held_across_the_upgrade_is_renewed_finished_and_passed_on(upgrade):
    service, jobs = upgrade.site.service, upgrade.site.jobs
    assert service.post(f"jobs/{jobs['running lease']}/renew/")["state"] == "running"
    finished = service.post(f"jobs/{jobs['running lease']}/finish/", {"exit_code": 4})
    assert (finished["state"], finished["exit_code"]) == ("failed", 4)
    assert service.wait_for(jobs["queued lease"], "running")["placement"] == finished["placement"]


def test_slurm_jobs_that_run_across_the_upgrade_end_rightly_and_none_is_doubled(upgrade):
    site, service = upgrade.site, upgrade.site.service
    for name in ("running in Slurm", "running mirrored"):
        site.open_gate(name)
    assert_ran_once_to_its_end(site, "running in Slurm")
    assert service.wait_for(site.jobs["running mirrored"], "failed")["exit_code"] == 7
    service.post(f"jobs/{site.jobs['held before Slurm']}/release/")
    for name in ("queued mirrored", "queued in Slurm", "held before Slurm"):
        service.wait_for(site.jobs[name], "succeeded")
    assert service.output(site.jobs["queued in Slurm"]) == "at last\n"
    assert (
        service.get("jobs/")["count"] == upgrade.before["admin"]["/api/v1/jobs/"]["body"]["count"]
    )
    assert len(site.slurm.run("squeue", "-h", "--states=all").splitlines()) == 7


def test_the_old_backup_is_restored_whole_into_the_other_database(upgrade, tmp_path):
    """A backup has one format, so these two cases cover each source and each target."""
    with ExitStack() as stack:
        variables = {}
        if "DATABASE_URL" not in upgrade.site.service.environment:
            variables["DATABASE_URL"] = stack.enter_context(servers.postgres())
        restored = Service(tmp_path, **variables)
        run(WORKING_TREE, restored.environment, "restore", upgrade.backup)
        restored.api.headers["Authorization"] = f"Bearer {(restored.home / 'token').read_text()}"
        with without_scheduling(WORKING_TREE, restored, "background", "beat"), restored.api:
            # The corpus is a new file, and counts as changed until it has been hashed again.
            until(lambda: restored.get("datasets/noise/")["state"] == "passed", "the corpus")
            said = record(restored, upgrade.paths, upgrade.tokens)
    for caller in upgrade.tokens:
        assert_nothing_lost(upgrade.before[caller], said[caller])
