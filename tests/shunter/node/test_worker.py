"""A real worker and the real views, with a proxy between them."""

import subprocess
import time

import pytest

from scheduler.services import jobs
from shunter.node.hardware import Machine
from shunter.node.record import Record
from shunter.node.retention import Retention
from shunter.node.server import ServerClient
from shunter.node.worker import Worker
from tests.scheduler.builders import fresh, submit
from tests.shunter.node.builders import PROXY_ANSWERS
from tests.support.service import SHUNTER, clean_environment
from tests.support.waiting import until

LATE_S = 2.1


@pytest.fixture
def start_worker(relay, join_token, tmp_path):
    """Runs `shunter worker`."""
    started = []

    def start(**variables):
        variables |= {"SHUNTER_URL": relay.url, "SHUNTER_JOIN_TOKEN": join_token}
        environment = clean_environment() | variables | {"SHUNTER_HOME": str(tmp_path / "node")}
        command = [*SHUNTER, "worker", "--pool=farm", "--node=n1"]
        started.append(subprocess.Popen(command, env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def worker(relay, join_token, tmp_path):
    """A worker that has joined, and that syncs only when the test says."""
    worker = Worker(ServerClient(relay.url, tmp_path), Machine(2, 1024, []), None, Retention())
    worker.server.join(join_token, "farm", "n1", worker.machine.hardware())
    worker.sync()
    yield worker
    worker.attempts.launcher.close()
    for record in Record.active(tmp_path):
        record.ask_to_stop()


def sync_until_ended(worker, job):
    until(lambda: worker.sync() and fresh(job).state != "running", "the job to end")
    return fresh(job).state


def test_it_outlasts_a_proxys_answers_at_every_stage_and_exits_with_3_once_revoked(
    relay, start_worker, pool
):
    def outlasts(answers):
        def was_answered():
            assert process.poll() is None, f"{relay.fault} ended it"
            return relay.failed

        for relay.fault in answers:
            relay.failed.clear()
            until(was_answered, every_s=0.01)
        relay.fault, since = None, time.time()
        reported = pool.nodes.exclude(last_seen_at=None)
        until(lambda: any(node.last_seen_at.timestamp() > since for node in reported.all()))

    answers = [PROXY_ANSWERS[index] for index in (0, 8, 12)]
    relay.fault, process = answers[0], start_worker()
    outlasts(answers)  # While it joins.
    outlasts(answers)
    process.kill()
    relay.fault, process = answers[0], start_worker()
    outlasts(answers)  # On the first report after a restart.
    pool.nodes.update(token_digest="")
    assert process.wait(60) == 3


def test_a_hung_request_is_given_up_by_the_servers_heartbeat_timeout(
    relay, start_worker, pool, settings
):
    settings.SHUNTER_HEARTBEAT_TIMEOUT_S = 4
    start_worker()
    until(lambda: pool.nodes.filter(report_sequence__gt=1).exists())
    relay.fault = "hang"
    until(lambda: len(relay.failed) >= 2, "a second request", timeout_s=20)


def test_a_malformed_setting_stops_it(start_worker, capfd):
    assert start_worker(SHUNTER_HEALTH_CHECK_EVERY_S="often").wait(60) != 0
    assert "SHUNTER_HEALTH_CHECK_EVERY_S must be a whole number" in capfd.readouterr().err


def test_a_job_cancelled_while_its_reply_was_delayed_never_starts(
    relay, worker, pool, admin, tmp_path
):
    job = submit(pool, admin, command=f"touch {tmp_path}/ran")
    relay.on_response = lambda _: time.sleep(LATE_S)
    worker.sync()
    jobs.cancel(job, by=admin)
    assert (sync_until_ended(worker, job), (tmp_path / "ran").exists()) == ("cancelled", False)


def test_a_job_cancelled_while_its_worker_was_suspended_never_starts(
    worker, pool, admin, tmp_path, monkeypatch
):
    def suspend_and_launch(*arguments, launch=worker.attempts.launcher.launch):
        time.sleep(LATE_S)
        launch(*arguments)

    job = submit(pool, admin, command=f"touch {tmp_path}/ran")
    with monkeypatch.context() as patch:
        patch.setattr(worker.attempts.launcher, "launch", suspend_and_launch)
        worker.sync()
    assert worker.wake_fifo.wait(60)
    jobs.cancel(job, by=admin)
    assert (sync_until_ended(worker, job), (tmp_path / "ran").exists()) == ("cancelled", False)


def test_a_spec_that_is_slow_to_download_is_fetched_once_and_runs(relay, worker, pool, admin):
    def delay_specs(response):
        if any(order["spec"] for order in response.json()["orders"]):
            delayed.append(response)
            time.sleep(LATE_S)

    job, delayed, relay.on_response = submit(pool, admin), [], delay_specs
    assert (sync_until_ended(worker, job), len(delayed)) == ("succeeded", 1)


def test_a_job_runs_over_a_link_that_is_always_slow(relay, worker, pool, admin):
    relay.on_response = lambda _: time.sleep(LATE_S)
    assert sync_until_ended(worker, submit(pool, admin)) == "succeeded"
