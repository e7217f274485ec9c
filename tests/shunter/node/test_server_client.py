"""Which answers a node takes for the server's own. The real views stand behind a proxy."""

import time

import httpx
import pytest

from core.services import tokens
from scheduler.services import pools
from shunter.errors import Refused, Unreachable
from shunter.node.hardware import Machine
from shunter.node.server import NotJoined, ServerClient, stored_token
from tests.scheduler.builders import submit, worker_pool
from tests.shunter.node.builders import PROXY_ANSWERS

HARDWARE = Machine(2, 1024, []).hardware()
REPORT = {"run": "a", "sequence": 1, "now": 0, "hardware": HARDWARE}
REPORT |= {"listens": False, "fault": "", "attempts": []}


@pytest.fixture
def client(relay, join_token, tmp_path):
    client = ServerClient(relay.url, tmp_path)
    client.join(join_token, "farm", "n1", HARDWARE)
    client.sync(REPORT)
    return client


@pytest.fixture(params=["today's server", "a server that sends no version"])
def any_server(request, relay):
    if "no version" in request.param:
        relay.on_response = lambda response: response.headers.pop("Shunter-Protocol", None)


def test_a_proxys_answer_is_never_final(relay, client, join_token, tmp_path):
    token = stored_token(tmp_path)
    for relay.fault in PROXY_ANSWERS:
        with pytest.raises(Unreachable, match=f"answered {relay.fault.status_code}"):
            client.join(join_token, "farm", "n2", HARDWARE)
        with pytest.raises(Unreachable):
            client.sync(REPORT)
    assert stored_token(tmp_path) == token


def test_samples_are_kept_whatever_a_proxy_answers(relay, client):
    for relay.fault in PROXY_ANSWERS:
        with pytest.raises(Unreachable):
            client.write(b"task,job=1,step=batch,task=0 RSS=1i\n")


def test_samples_are_done_with_once_the_server_stores_or_refuses_them(
    any_server, client, pool, admin, caplog
):
    job = submit(pool, admin)
    client.sync(REPORT)
    client.write(f"task,job={job.pk},step=batch,task=0 RSS=1i {int(time.time())}\n".encode())
    assert "refused" not in caplog.text
    client.write(b"nonsense\n")
    assert "refused some samples for good" in caplog.text


def test_the_servers_own_refusals_are_final_and_say_why(
    any_server, client, join_token, pool, admin, owner
):
    other_pools_token = pools.issue_join_token(worker_pool(admin, "other"), by=admin)[1]
    for token, pool_name, name, error, words in [
        ("expired", "farm", "n2", NotJoined, "unknown, expired or revoked"),
        (other_pools_token, "farm", "n2", Refused, "is for the pool other"),
        (tokens.issue(user=owner, name="test"), "farm", "n2", Refused, "Only an admin"),
        (join_token, "farm", "n1", Refused, "has a node called n1"),
        (join_token, "none", "n2", Refused, "no pool called 'none'"),
        (join_token, "farm", "n 2", Refused, "Start with a letter"),
    ]:
        with pytest.raises(error, match=words):
            client.join(token, pool_name, name, HARDWARE)
    pool.nodes.update(token_digest="")
    with pytest.raises(NotJoined, match="Join the pool again"):
        client.sync(REPORT)


def test_a_reply_that_breaks_the_protocol_is_not_obeyed(relay, client):
    order = {"id": "../elsewhere", "stop": False, "output_size": 0, "spec": None}
    relay.fault = httpx.Response(200, json={"interval_s": 1, "queue": "q", "orders": [order]})
    with pytest.raises(Unreachable, match=r"orders\[0\].id"):
        client.sync(REPORT)


def test_the_reply_to_an_earlier_report_is_not_obeyed(relay, client):
    """Its orders would stop every job that has started since."""
    relay.on_response = lambda response: setattr(relay, "fault", response)
    client.sync(REPORT)
    for later in ({"sequence": 2}, {"run": "restarted"}):
        with pytest.raises(Unreachable, match="another report"):
            client.sync(REPORT | later)
