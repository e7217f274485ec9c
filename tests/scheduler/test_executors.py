"""A kind of pool is added in one file, and shared code does not ask which kind it has."""

import re
from pathlib import Path

import pytest
from django.utils import timezone

from scheduler import executors, tasks
from scheduler.executors.placing import PlacingExecutor
from scheduler.forecasting import pool_forecasts
from scheduler.models import Attempt, Cause, JobState, Pool
from scheduler.services import attempts, cycles, output
from scheduler.services.lifecycle import Ending
from scheduler.services.locks import locked_job
from tests.scheduler.builders import assert_histories_are_whole
from tests.support.api import Api

ROOT = Path(__file__).parents[2]


class EchoExecutor(PlacingExecutor):
    """Prints each job's command in place of running it."""

    name = "echo"
    label = "Echoes"
    summary = "it prints each command"

    def tick(self):
        for attempt in Attempt.objects.open().filter(job__pool__executor=self.name):
            with locked_job(attempt.job) as attempt.job:
                output.append(attempt, 0, attempt.job.command.encode())
                state = JobState.CANCELLED if attempt.stop_cause else JobState.SUCCEEDED
                cause = Cause(attempt.stop_cause or Cause.EXITED)
                attempts.close(attempt, Ending(state, cause, timezone.now()))
                attempts.settle([attempt])


@pytest.fixture
def echo(monkeypatch):
    monkeypatch.setattr(executors, "_registry", dict(executors._registry))
    executors.register(EchoExecutor())


@pytest.mark.django_db
def test_a_new_executor_gets_queues_reasons_forecasts_pages_and_the_api(echo, admin, browse):
    api, client = Api(admin), browse(admin)
    assert "Echoes: it prints each command" in client.get("/new-pool/").text
    assert api.post("pools/", {"name": "toy", "executor": "echo"}).status_code == 201
    assert api.post("nodes/", {"pool": "toy", "name": "t1"}).json()["state"] == "up"
    job = {"pool": "toy", "command": "hello", "time_limit_s": 60}
    first, second = (each["id"] for each in api.post("jobs/", [job, job]).json())
    pool = Pool.objects.get()
    cycles.run(pool.pk)
    pool_forecasts.refresh_due()
    why = api.get(f"jobs/{second}/why/").json()
    assert (why["root_blockers"], bool(why["expected_start"])) == ([first], True)
    for path in ("/", "/pools/toy/", "/pools/toy/settings/", f"/jobs/{first}/", f"/jobs/{second}/"):
        assert client.get(path).status_code == 200

    tasks.tick()
    cycles.run(pool.pk)
    assert api.post(f"jobs/{second}/cancel/").json()["state"] == "running"
    tasks.tick()
    assert [each["state"] for each in api.get("jobs/").json()["results"]] == [
        "cancelled",
        "succeeded",
    ]
    assert api.get(f"jobs/{first}/log/").text == "hello"
    assert_histories_are_whole()


@pytest.mark.django_db
def test_an_unknown_executor_is_refused_with_those_that_there_are(admin):
    refusal = Api(admin).post("pools/", {"name": "toy", "executor": "echo"}).json()
    assert refusal == {"executor": ["Choose one of worker, lease, kubernetes, slurm."]}


def test_at_most_six_files_outside_the_executors_name_a_kind():
    kind = f"({'|'.join(executors.names())})"
    anywhere = (
        rf"executors(\.| import .*){kind}\b|executor\W+(==|!=|in)?\W*[\"']{kind}|\bis_{kind}\b"
    )
    in_the_scheduler = rf"{anywhere}|[\"']{kind}[\"']|\b(slurm|lease)_[a-z]"
    naming = []
    apps = ("accounts", "notifications", "scheduler", "topology", "profiling", "datasets", "core")
    for package in ("config", "shunter", *apps):
        pattern = re.compile(in_the_scheduler if package == "scheduler" else anywhere)
        files = [path for path in (ROOT / package).rglob("*") if path.suffix in (".py", ".html")]
        naming += [
            str(path.relative_to(ROOT))
            for path in files
            if not {"executors", "migrations"} & set(path.parts)
            and pattern.search(path.read_text())
        ]
    assert 0 < len(naming) <= 6, naming
