"""The release's client, commands, node worker and documented plugin work with today's server."""

import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.release.processes import old_worker, run
from tests.support import servers
from tests.support.service import Service, clean_environment
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("old-programs")


@pytest.fixture(scope="module")
def service(release, tmp_path_factory):
    """Today's server, with the plugin from the release's manual."""
    manual = (release.source / "docs" / "plugins.md").read_text()
    [code] = re.findall(r"```python\n(.*?) *```", manual, re.DOTALL)
    [dotted_path] = re.findall(r"SHUNTER_PLUGINS=([\w.]+)", manual)
    plugins = tmp_path_factory.mktemp("plugins")
    (plugins / f"{dotted_path.partition('.')[0]}.py").write_text(textwrap.dedent(code))
    with servers.redis() as redis:
        variables = {"SHUNTER_PLUGINS": dotted_path, "PYTHONPATH": str(plugins), "REDIS_URL": redis}
        folder = tmp_path_factory.mktemp("today")
        with Service(folder, "--cpus=2", "--gpus=1", **variables).migrated() as service:
            service.post("pools/", {"name": "rigs", "executor": "lease"})
            service.post("nodes/", {"pool": "rigs", "name": "rig1"})
            yield service
            assert "Traceback" not in service.log, service.log


@pytest.fixture
def environment(service):
    """Like a user on the server's machine, whose commands find the URL and the token there."""
    return clean_environment() | {"SHUNTER_HOME": str(service.home)}


def test_the_documented_plugin_holds_back_a_job_until_it_complies(service):
    job_id = service.submit("true", gpus=1)
    reason = until(lambda: service.get(f"jobs/{job_id}/")["reason"], "a reason")
    assert (reason["scheduler"], reason["code"]) == ("GpuTimeLimits", "no_limit")
    assert reason["message"] == "a job with GPUs needs a time limit"
    service.api.patch(f"jobs/{job_id}/", json={"time_limit_s": 60}).raise_for_status()
    service.wait_for(job_id, "succeeded")


def test_a_program_that_uses_the_old_client_works(release, environment):
    command = [release.python, "-P", Path(__file__).with_name("client_program.py")]
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip()).is_relative_to(release.source)


def test_the_old_commands_work(release, service, environment):
    def shunter(*arguments, status=0):
        return run(release, environment, *arguments, status=status)

    assert shunter("submit", "--wait", "echo hello; sleep 1; exit 3", status=3) == "hello\n"
    ended = service.get("jobs/")["results"][0]["id"]
    assert shunter("logs", "-f", ended) == "hello\n"
    until(lambda: service.get(f"jobs/{ended}/profile/")["steps"], "its samples")
    assert "batch" in shunter("profile", ended)

    blocker = int(shunter("submit", "--cpus=2", "--time=10", "--name=blocker", "sleep 600"))
    service.wait_for(blocker, "running")
    waiter = int(shunter("submit", "--time=1", "true"))
    until(lambda: service.get(f"jobs/{waiter}/")["reason"], "a reason")
    assert "blocker" in shunter("why", waiter)
    listed = shunter("queue", "--pool=default").splitlines()[1:]
    assert [int(line.split()[0]) for line in listed] == [blocker, waiter]
    assert json.loads(shunter("submit", "--dry-run", "--json", "true"))["expected_start"]
    assert "on hold" in shunter("hold", waiter)
    assert json.loads(shunter("change", "--json", waiter, "--priority=5"))["priority"] == 5
    shunter("release", waiter)
    shunter("cancel", blocker)
    service.wait_for(blocker, "cancelled")
    service.wait_for(waiter, "succeeded")

    assert shunter("lease", "--pool=rigs", "echo $SHUNTER_NODE; exit 4", status=4) == "rig1\n"
    assert service.get("jobs/?pool=rigs")["results"][0]["exit_code"] == 4


@pytest.mark.parametrize("pool", ["polling", "woken"])
def test_the_old_worker_runs_retries_profiles_and_stops_jobs(release, service, pool):
    broker = [f"--broker={service.environment['REDIS_URL']}"] if pool == "woken" else []
    with old_worker(release, service, pool, *broker):
        script = "shunter step -- sleep 1; echo $SHUNTER_NODE; [ $SHUNTER_TRY = 2 ]"
        retried = service.submit(script, pool, retries=1)
        overdue = service.submit("sleep 600", pool, time_limit_s=1)
        assert service.wait_for(retried, "succeeded")["try_number"] == 2
        assert service.output(retried).count("far\n") == 2
        until(lambda: len(service.get(f"jobs/{retried}/profile/")["steps"]) > 1, "its samples")
        service.wait_for(overdue, "timeout")

        cancelled = service.submit("echo started; sleep 600", pool)
        until(lambda: service.output(cancelled) == "started\n", "live output")
        service.post(f"jobs/{cancelled}/cancel/")
        assert service.wait_for(cancelled, "cancelled")["exit_code"] == 143
    after_it_left = service.post("jobs/", {"pool": pool, "command": "true"})
    assert after_it_left["reason"]["code"] == "unavailable"
