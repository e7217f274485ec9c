"""The commands against the real server, while a job's node falls silent."""

import json
import subprocess

import pytest
from typer.testing import CliRunner

from core.services import tokens
from scheduler.models import Job
from scheduler.services import cycles
from shunter import Client
from shunter.cli import app
from tests.scheduler.builders import FakeNode, worker_pool
from tests.support.service import SHUNTER, clean_environment
from tests.support.waiting import until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def variables(live_server, owner, home, monkeypatch):
    found = {"SHUNTER_URL": live_server.url, "SHUNTER_TOKEN": tokens.issue(user=owner, name="cli")}
    for name, value in found.items():
        monkeypatch.setenv(name, value)
    return found


@pytest.fixture
def node(admin):
    return FakeNode(worker_pool(admin, "farm"), "n1")


@pytest.fixture
def waiter(variables, node):
    """`submit --wait`, once it has said that its job is lost for now."""
    command, env = [*SHUNTER, "submit", "--wait", "true"], clean_environment() | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        try:
            job = until(Job.objects.first, "the submission")
            cycles.run(job.pool_id)
            node.start(job)
            node.fall_silent()
            assert any("is lost for now" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def events(options):
    return CliRunner().invoke(app, f"events {options}", catch_exceptions=False).stdout


def test_wait_exits_0_for_a_job_that_succeeds_while_its_node_is_silent(waiter, node):
    job = Job.objects.get()
    node.sync(node.ended(job, output=b"done\n"))
    assert (waiter.stdout.read(), waiter.wait()) == ("done\n", 0)

    found = json.loads(events(f"--json --job {job.pk} --pool farm --since 1h"))
    endings = [(each["to_state"], each["final"]) for each in found if each["cause"]]
    assert endings == [("lost", False), ("succeeded", True)]
    assert "running -> lost (not final)  node_silent" in events("--kind ended")
    [down] = json.loads(events("--json --node n1 --kind node_down"))
    assert (down["node"], down["job"]) == ("n1", None)


def test_wait_exits_125_once_the_node_returns_without_the_job(waiter, node):
    node.sync()
    assert waiter.wait() == 125
    assert Client().wait(Job.objects.get().pk, 0)["final"]


def test_why_shows_the_remedy_from_the_servers_registry(variables, node):
    job = Client().submit(pool="farm", command="true", held=True)
    assert "Release it." in CliRunner().invoke(app, f"why {job['id']}").stdout
