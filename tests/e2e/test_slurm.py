"""The whole service beside a real Slurm, whose profile plugin writes to it."""

import sys

import pytest

from tests.support.service import Service
from tests.support.slurm import Slurm
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("slurm")
HOLD_200_MIB = "import time; held = b'x' * (200 << 20); time.sleep(4)"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    timers = {"SHUNTER_TICK_S": "1", "SHUNTER_SLURM_POLL_S": "1", "SHUNTER_SLURM_TIMEOUT_S": "5"}
    with Service(tmp_path_factory.mktemp("slurm"), **timers).migrated() as service:
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture(scope="module")
def slurm(service):
    token = service.post("write-tokens/", {"clusters": ["labprofiles"]})["token"]
    with Slurm(profiles_to=(service.url, token)) as slurm:
        run = service.post("discoveries/", {"conf": str(slurm.conf), "read_only": False})
        until(lambda: service.get(f"discoveries/{run['id']}/")["state"] == "done", "the discovery")
        yield slurm


def mirrored(service, number, **wanted):
    def matching_job():
        found = service.get(f"jobs/?slurm_id={number}")["results"]
        facts = found and found[0] | {"code": (found[0]["reason"] or {}).get("code")}
        return found[0] if found and facts.items() >= wanted.items() else None

    return until(matching_job, f"Slurm's job {number} to have {wanted}", every_s=0.2)


def test_a_job_goes_through_slurm_to_its_exit_status_output_and_profile(service, slurm):
    script = (
        f'srun {sys.executable} -c "{HOLD_200_MIB}"; echo $GREETING from $SLURMD_NODENAME; exit 7'
    )
    job_id = service.submit(
        script,
        "gpu",
        name="big",
        memory_mb=1024,
        gpus=1,
        workdir=str(slurm.work),
        env={"GREETING": "hi"},
    )
    job = service.wait_for(job_id, "failed")
    assert (job["exit_code"], service.output(job_id)) == (7, "hi from gpu1\n")

    def profile():
        answer = service.api.get(f"jobs/{job_id}/profile/")
        return answer.is_success and answer.json()["outcome"] == "failed" and answer.json()

    found = until(profile, "the profile")
    [step] = (each for each in found["steps"] if each["step"] == "0")
    assert step["peak_rss_kib"] / 1024 == pytest.approx(200, abs=20)
    assert (found["name"], found["user"], found["memory_mb"]) == ("big", "admin", 1024)
    assert found["memory_efficiency"] == pytest.approx(0.2, abs=0.04)


def test_a_queue_built_with_sbatch_shows_its_blockers_and_outlasts_the_controller(service, slurm):
    holder = slurm.sbatch("until [ -e go ]; do sleep 0.2; done", "-N2", "-n16", "-t10")
    holder_id = mirrored(service, holder, state="running")["id"]
    wide, behind = (slurm.sbatch("true", "-N2", "-n16", "-t10") for _ in range(2))
    after = slurm.sbatch("true", f"--dependency=afterok:{behind}")
    ids = [holder_id]
    for number, code in ((wide, "resources"), (behind, "priority"), (after, "dependency")):
        job = mirrored(service, number, code=code)
        assert job["reason"]["blocked_by"] == ids[-1:]
        assert service.get(f"jobs/{job['id']}/why/")["root_blockers"] == [holder_id]
        ids.append(job["id"])
    assert until(lambda: service.get(f"jobs/{ids[1]}/why/")["expected_start"], "Slurm's estimate")

    def submit_through_shunter(name):
        return service.submit(f"echo {name} >> ran", "main", workdir=str(slurm.work))

    before = submit_through_shunter("before")
    until(lambda: (service.get(f"jobs/{before}/")["slurm"] or {}).get("id"), "the handover")
    count = service.get("jobs/")["count"]
    slurm.stop_controller()
    during = submit_through_shunter("during")
    until(lambda: service.get("clusters/lab/")["stale"], "the outage to show")
    assert [service.get(f"jobs/{n}/")["state"] for n in ids] == ["running", *["queued"] * 3]

    (slurm.work / "go").touch()
    slurm.start_controller()
    for job_id in (*ids, before, during):
        service.wait_for(job_id, "succeeded")
    assert sorted((slurm.work / "ran").read_text().split()) == ["before", "during"]
    assert (service.get("jobs/")["count"], service.get("clusters/lab/")["stale"]) == (
        count + 1,
        False,
    )
