"""The client and its commands, against a scripted server. tests/e2e has the real one."""

import json
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from typer.testing import CliRunner

from shunter import Client
from shunter.cli import app
from shunter.cli.jobs import executors
from shunter.errors import Refused, Unreachable
from tests.shunter.stand_in import Response, serving
from tests.support.service import SHUNTER, clean_environment

AT = "2030-01-31T08:00:00Z"
JOB_IN_0_1_0 = {
    "id": 7,
    "name": "fit",
    "owner": "ada",
    "pool": "p",
    "cpus": 1,
    "nodes": 1,
    "gpus": 0,
    "submitted_at": AT,
    "started_at": AT,
    "finished_at": AT,
    "cancel_requested": False,
    "placement": [{"node": "n1", "gpus": []}],
    "try_number": 1,
    "effective_priority": 0,
    **dict.fromkeys(["reason", "array_id", "array_index", "exit_code", "signal", "detail"]),
    "time_limit_s": None,
}
RUNNING = JOB_IN_0_1_0 | {"state": "running", "final": False, "cause": None}
LOST_FOR_NOW = RUNNING | {"state": "lost", "cause": "node_silent"}
LOST = LOST_FOR_NOW | {"final": True}
SUCCEEDED = RUNNING | {"state": "succeeded", "final": True, "cause": "exited", "exit_code": 0}
REASON = {"code": "licence", "message": "no licence is free", "blocked_by": [], "figures": {}}
EVENT = {
    "id": 1,
    "at": AT,
    "kind": "ended",
    "job": 7,
    "node": "n1",
    "pool": "p",
    "by": None,
    "from_state": "running",
    "to_state": "lost",
    "cause": "node_silent",
    "final": False,
    "try_number": 1,
    "text": "Lost \x1b[2J",
}
PROXY_RESPONSES = [
    Response(200, {"status": "maintenance"}),
    Response(200, ["maintenance"]),
    Response(200, None),
    Response(401, {"message": "Sign in to the gateway"}),
    Response(403, {"error": "blocked"}),
    Response(404, "not found"),
    Response(404, {"message": "no route matched"}),
    Response(503, {"detail": "The database is busy."}, {"Retry-After": "1"}),
]


def page(*results):
    return {"count": len(results), "next": None, "results": results}


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("SHUNTER_URL", server.url)
        monkeypatch.setenv("SHUNTER_TOKEN", "stand-in-token")
        server.script("pools/", page({"name": "p", "executor": "worker"}))
        server.script("jobs/", RUNNING)
        server.script("jobs/7/attempts/", page())
        yield server


def shunter(command):
    return CliRunner().invoke(app, command, catch_exceptions=False)


def test_wait_outlasts_a_loss_that_is_not_final_and_says_so_once(server):
    server.script("jobs/7/", LOST_FOR_NOW, LOST_FOR_NOW, RUNNING, SUCCEEDED)
    program = "from shunter import Client; print(Client().wait(7, 60)['state'])"
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert (ran.stdout, ran.stderr.count("Job 7 is lost for now")) == ("succeeded\n", 1)


@pytest.mark.parametrize("command", ["submit --wait true", "logs -f 7", "logs -f --json 7"])
def test_commands_follow_a_lost_job_that_is_found(server, command):
    server.script("jobs/7/", LOST_FOR_NOW, LOST_FOR_NOW, LOST_FOR_NOW, RUNNING, SUCCEEDED)
    attempt = {"id": 1, "node": "n1", "try_number": 1, "output_size": 4}
    server.script("jobs/7/attempts/", page(), page(), page(attempt))
    server.script("jobs/7/log/", b"done")
    result = shunter(command)
    assert (result.exit_code, "done" in result.stdout) == (0, True)
    assert result.stderr.count("Job 7 is lost for now") == 1
    assert result.stderr.count("Job 7 was found") == 1


@pytest.mark.parametrize(
    "states",
    [[LOST_FOR_NOW, LOST], [JOB_IN_0_1_0 | {"state": each} for each in ("running", "lost")]],
    ids=["current server", "0.1.0 server"],
)
def test_a_final_loss_ends_the_wait(server, states):
    server.script("jobs/7/", *states)
    assert Client().wait(7, 60) == states[-1]
    server.script("jobs/7/", *states)
    result = shunter("submit --wait true")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (125, "Job 7 is lost.")


@pytest.mark.parametrize("response", PROXY_RESPONSES, ids=str)
def test_a_response_that_is_not_shunters_counts_as_unreachable(server, response):
    for path in [*server.scripts, "jobs/7/", "jobs/7/log/", "jobs/7/why/", "jobs/7/profile/"]:
        server.script(path.removeprefix("/api/v1/"), response)
    for path in ("pools/p/", "arrays/7/", "previews/"):
        server.script(path, response)
    client = Client()
    for call in (
        *(client.count, client.preview, lambda: list(client.pools()), lambda: client.pool("p")),
        *(lambda: client.job(7), lambda: client.why(7), lambda: client.profile(7)),
        *(lambda: client.array(7), lambda: client.log(7), lambda: client.log_from(7, 1, 0)),
    ):
        with pytest.raises(Unreachable):
            call()


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409])
def test_shunters_own_refusal_is_not_tried_again(server, status):
    server.script("jobs/7/", Response(status, {"detail": "No."}))
    with pytest.raises(Refused) as refusal:
        Client().wait(7, 60)
    assert (refusal.value.status, len(server.requested)) == (status, 1)


def test_a_lease_is_granted_and_returned_through_a_proxys_responses(server):
    pool = {"name": "p", "executor": "lease", "lease_ttl_s": 60}
    server.script("pools/", PROXY_RESPONSES[0], page(pool))
    server.script("jobs/", PROXY_RESPONSES[0], RUNNING)
    server.script("pools/p/", *PROXY_RESPONSES[:4], pool)
    server.script("jobs/7/renew/", *PROXY_RESPONSES[4:], RUNNING)
    server.script("jobs/7/finish/", PROXY_RESPONSES[-2], SUCCEEDED)
    env = clean_environment() | {"SHUNTER_URL": server.url, "SHUNTER_TOKEN": "stand-in-token"}
    command = [*SHUNTER, "lease", "--json", "true"]
    ran = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (ran.returncode, "Trying again" in ran.stderr) == (0, True), ran.stderr
    assert json.loads(ran.stdout) == SUCCEEDED


@pytest.mark.parametrize(
    ("extra", "ending"),
    [({"remedy": "Buy one."}, "no licence is free. Buy one."), ({}, "no licence is free.")],
    ids=["current server", "0.1.0 server"],
)
def test_submit_and_why_show_the_servers_remedy(server, extra, ending):
    queued = RUNNING | {"state": "queued", "reason": REASON | extra}
    forecast = {"expected_start": None, "forecast_note": "", "suggestions": []}
    server.script("jobs/", queued)
    server.script("jobs/7/", queued)
    server.script("jobs/7/why/", forecast | {"position": None, "root_blockers": []})
    assert shunter("submit true").stderr.endswith(f"{ending}\n")
    assert shunter("why 7").stdout.splitlines()[0].endswith(ending)


def test_submit_does_not_warn_of_a_hold_that_was_asked_for(server):
    server.script("jobs/", RUNNING | {"state": "queued", "reason": REASON | {"code": "held"}})
    assert "cannot start" not in shunter("submit --hold true").stderr


def test_events_are_filtered_by_the_server_and_printed_safely(server):
    server.script("events/", page(EVENT))
    result = shunter(f"events --job 7 --node n1 --pool p --kind ended --since {AT}")
    query = {name: value for name, [value] in parse_qs(urlsplit(server.requested[0]).query).items()}
    assert query.items() >= {"job": "7", "node": "n1", "pool": "p", "kind": "ended"}.items()
    assert query["since"].startswith("2030-01-3")
    row = "ended  7    n1    p     running -> lost (not final)  node_silent  -   Lost \\x1b[2J"
    assert result.stdout.splitlines()[1].endswith(row)
    assert json.loads(shunter("events --json").stdout) == [EVENT]


def test_events_say_how_many_were_left_out(server):
    server.script("events/", page(EVENT, EVENT) | {"count": 5})
    assert "And 3 later ones" in shunter("events --limit 2").stderr


def test_events_of_an_unknown_job_or_a_0_1_0_server_are_errors(server):
    with pytest.raises(Refused, match="too old"):
        shunter("events")
    server.script("events/", page())
    with pytest.raises(Refused, match="There is no job 8"):
        shunter("events --job 8")


def test_a_pool_of_any_executor_is_chosen_by_what_it_can_do(server):
    pools = [{"name": name, "executor": "new", "runs_commands": name == "b"} for name in "ab"]
    server.script("pools/", page(*pools))
    assert executors.choose_pool(Client(), None)["name"] == "b"
    assert executors.choose_pool(Client(), None, for_lease=True)["name"] == "a"
