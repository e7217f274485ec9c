"""A real `shunter up` runs real jobs, whatever happens to it meanwhile."""

import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime

import psutil
import pytest
from celery import Celery

from shunter.common.broker import WAKE_NODE, celery_options
from shunter.common.roles import Role
from tests.e2e.conftest import HEARTBEAT_TIMEOUT_S
from tests.support import servers
from tests.support.service import SHUNTER, Service, clean_environment, free_port, stop_jobs
from tests.support.waiting import until


class GatedJob:
    """A job that counts its runs, and ends with exit code 7 once the test lets it."""

    def __init__(self, service, folder, **fields):
        self.service, self.folder = service, folder
        script = (
            "echo x >> runs; echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 7"
        )
        self.id = service.submit(script, workdir=str(folder), **fields)
        until(lambda: service.output(self.id) == "before\n", "live output")

    def open_gate(self):
        (self.folder / "go").touch()

    def assert_ran_once_to_its_end(self):
        assert self.service.wait_for(self.id, "failed")["exit_code"] == 7
        assert self.service.output(self.id) == "before\nafter\n"
        assert (self.folder / "runs").read_text() == "x\n"


def event_kinds(service, job_id):
    show = f"print([e.kind for e in Job.objects.get(pk={job_id}).events.all()])"
    command = [*SHUNTER, "manage", "shell", "-v0", "-c", show]
    return subprocess.check_output(command, env=service.environment, text=True)


@contextmanager
def second_node(service, folder, pool):
    """Runs a worker as another machine would: with a join token, and no broker."""
    service.post("pools/", {"name": pool})
    token = service.post(f"pools/{pool}/join-token/")["token"]
    variables = {"SHUNTER_URL": service.url, "SHUNTER_JOIN_TOKEN": token}
    variables |= {"SHUNTER_HOME": str(folder / "far"), "no_proxy": "*"}
    command = [*SHUNTER, "worker", "--pool", pool, "--node", "far"]
    try:
        with servers.running(command, env=clean_environment() | variables) as process:
            until(lambda: service.get(f"nodes/?pool={pool}&state=up")["count"], "the node to join")
            yield process
    finally:
        stop_jobs(folder / "far")


def test_a_job_runs_with_its_gpus_and_none_of_the_services_secrets(service):
    job_id = service.submit("env", gpus=2, env={"MINE": "yes"})
    job = service.wait_for(job_id, "succeeded")
    variables = dict(line.split("=", 1) for line in service.output(job_id).splitlines())
    assert (job["exit_code"], job["placement"][0]["gpus"]) == (0, [0, 1])
    assert (variables["MINE"], variables["CUDA_VISIBLE_DEVICES"]) == ("yes", "0,1")
    ours = {"DATABASE_URL", "REDIS_URL", "SHUNTER_SECRET_KEY", "SHUNTER_HOME", "PYTHONPATH"}
    assert not variables.keys() & {*ours, "DJANGO_SETTINGS_MODULE"}


def test_jobs_start_by_priority_when_the_blocker_is_cancelled(service, tmp_path):
    blocker = GatedJob(service, tmp_path, cpus=2).id
    low, high = (
        service.submit(f"echo {n} >> {tmp_path}/order", cpus=2, priority=n) for n in (1, 9)
    )
    until(lambda: service.get(f"jobs/{low}/why/")["position"] == 2)
    assert service.get(f"jobs/{low}/")["reason"]["blocked_by"] == [high]
    service.post(f"jobs/{blocker}/cancel/")
    assert service.wait_for(blocker, "cancelled")["signal"] == signal.SIGTERM
    service.wait_for(low, "succeeded")
    assert (tmp_path / "order").read_text() == "9\n1\n"


def test_a_job_past_its_limit_times_out(service):
    assert (
        service.wait_for(service.submit("sleep 600", time_limit_s=1), "timeout")["exit_code"] == 143
    )


def test_long_output_keeps_its_head_and_tail(service):
    job_id = service.submit("seq 3000000")
    service.wait_for(job_id, "succeeded")
    whole, text, half = (
        "".join(f"{n}\n" for n in range(1, 3_000_001)),
        service.output(job_id),
        5 << 20,
    )
    assert text.startswith(whole[:half] + f"\n[{len(whole) - 2 * half:,} bytes are left out")
    assert text.endswith("]\n" + whole[-half:])


def test_duplicate_messages_and_a_short_visibility_timeout_run_a_job_once(service, tmp_path):
    redis = service.environment.get("REDIS_URL")
    app = Celery(set_as_current=False, fixups=[])
    app.conf.update(celery_options(redis or service.home / "broker"))
    [node] = service.get("nodes/?pool=default")["results"]
    job_id = service.submit(f"echo x >> {tmp_path}/runs; sleep {20 if redis else 1}")
    for _ in range(20):
        app.send_task("scheduler.tick", queue="cycles")  # Each wakes every pool with a queue.
        app.send_task(WAKE_NODE, queue=f"node.{node['id']}")
    app.close()
    service.wait_for(job_id, "succeeded")
    assert (tmp_path / "runs").read_text() == "x\n"


@pytest.mark.parametrize(
    "outage_s",
    [0, pytest.param(HEARTBEAT_TIMEOUT_S + 2, marks=pytest.mark.full)],
    ids=["brief", "long"],
)
def test_jobs_outlive_a_sigkill_of_the_service(service, tmp_path_factory, outage_s):
    ends_meanwhile, runs_on = (GatedJob(service, tmp_path_factory.mktemp("job")) for _ in range(2))
    queued = service.submit("true", cpus=2)
    descendants = psutil.Process(service.process.pid).children(recursive=True)
    service.kill()
    until(lambda: not any(map(is_alive, descendants)), "its processes to die with it")
    ends_meanwhile.open_gate()
    time.sleep(outage_s)
    service.start()

    ends_meanwhile.assert_ran_once_to_its_end()
    time.sleep(outage_s and HEARTBEAT_TIMEOUT_S + 2)
    runs_on.open_gate()
    runs_on.assert_ran_once_to_its_end()
    service.wait_for(queued, "succeeded")
    for job in (ends_meanwhile, runs_on):
        assert event_kinds(service, job.id) == "['submitted', 'started', 'ended']\n"


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_job_outlives_ctrl_c(service, tmp_path):
    job = GatedJob(service, tmp_path)
    service.process.send_signal(signal.SIGINT)
    assert service.process.wait(30) == 0
    service.start()
    job.open_gate()
    job.assert_ran_once_to_its_end()


def test_a_process_that_dies_is_started_again(service):
    for child in psutil.Process(service.process.pid).children():
        if child.name() != "web":
            child.kill()
    service.wait_for(service.submit("true"), "succeeded")
    until(lambda: len(psutil.Process(service.process.pid).children()) == len(Role) + 1)


def test_a_second_node_joins_over_http_and_runs_a_job(service, tmp_path):
    with second_node(service, tmp_path, "annex"):
        job_id = service.submit("echo $SHUNTER_NODE ${SHUNTER_JOIN_TOKEN-clean}", pool="annex")
        assert service.wait_for(job_id, "succeeded")["placement"] == [{"node": "far", "gpus": []}]
        assert service.output(job_id) == "far clean\n"
    after_it_left = service.post("jobs/", {"pool": "annex", "command": "true"})
    assert after_it_left["reason"]["code"] == "unavailable"


def test_a_silent_nodes_job_is_lost_until_the_node_returns(service, tmp_path):
    with second_node(service, tmp_path, "flaky") as worker:
        job = GatedJob(service, tmp_path, pool="flaky")
        worker.send_signal(signal.SIGSTOP)
        try:
            service.wait_for(job.id, "lost")
        finally:
            worker.send_signal(signal.SIGCONT)
        service.wait_for(job.id, "running")
        job.open_gate()
        job.assert_ran_once_to_its_end()


def test_an_import_starts_a_route_check_on_the_background_worker(service):
    text = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\n"
    imported = service.post("topologies/", {"name": "hall", "text": text})
    path = f"route-checks/{imported['route_check']}/"
    assert until(lambda: service.get(path)["result"])["passed"]
    assert until(lambda: service.get(path + "what-if/")["result"])["mended"]


def test_a_lease_is_granted_and_then_reclaimed(service):
    service.post("pools/", {"name": "rigs", "executor": "lease", "lease_ttl_s": 3})
    service.post("nodes/", {"pool": "rigs", "name": "rig1"})
    lease = service.submit("", pool="rigs")
    assert service.wait_for(lease, "lost")["placement"] == [{"node": "rig1", "gpus": []}]


def test_an_outage_of_redis_loses_nothing(tmp_path):
    port = free_port()
    with (
        ExitStack() as redis,
        Service(tmp_path, REDIS_URL=redis.enter_context(servers.redis(port))).migrated() as service,
    ):
        job = GatedJob(service, tmp_path)
        redis.close()
        job.open_gate()
        job.assert_ran_once_to_its_end()
        queued = service.submit("true")
        redis.enter_context(servers.redis(port))
        service.wait_for(queued, "succeeded")


def test_an_array_a_retry_and_a_dependency_run_in_order(service, tmp_path):
    script = """
        echo $SHUNTER_ARRAY_INDEX.$SHUNTER_TRY >> order
        [ $SHUNTER_ARRAY_INDEX.$SHUNTER_TRY != 1.1 ]
    """
    here = {"workdir": str(tmp_path)}
    first = service.submit(script, array="0-2%1", retries=1, **here)
    last = service.submit("cat order", after=[first, first + 1, first + 2], **here)
    service.wait_for(last, "succeeded")
    assert service.output(last).split() == ["0.1", "1.1", "1.2", "2.1"]


def test_the_forecasts_worker_finds_a_change_that_starts_the_job(service):
    blocker = service.submit("sleep 600", time_limit_s=600)
    started_at = datetime.fromisoformat(service.wait_for(blocker, "running")["started_at"])
    waiter = service.submit("true", cpus=2)
    [suggestion] = until(lambda: service.get(f"jobs/{waiter}/why/")["suggestions"])
    expected = datetime.fromisoformat(service.get(f"jobs/{waiter}/why/")["expected_start"])
    assert (expected - started_at).total_seconds() == pytest.approx(600, abs=0.01)
    service.api.patch(f"jobs/{waiter}/", json=suggestion["change"]).raise_for_status()
    assert service.wait_for(waiter, "succeeded")["cpus"] == 1
    service.post(f"jobs/{blocker}/cancel/")
    service.wait_for(blocker, "cancelled")
