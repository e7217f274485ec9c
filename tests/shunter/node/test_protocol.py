"""What the server does with a worker's version, and with a body that breaks the protocol."""

import pytest

from shunter.common.node_protocol import VERSION, VERSION_HEADER
from tests.scheduler.builders import FakeNode, worker_pool
from tests.support.api import Api

pytestmark = pytest.mark.django_db
HARDWARE = {"cpus": 2, "memory_mb": 1024, "gpus": 0, "is_root": False}
ENDING = {"outcome": "failed", "exit_code": 1, "signal": None, "detail": "", "at": 0}


def attempt(**fields):
    return {"attempts": [{"id": "a", "ending": None, "output_offset": 0, "output": ""} | fields]}


@pytest.fixture
def fake_node(admin):
    return FakeNode(worker_pool(admin, "farm"), "n1")


def test_a_worker_that_sends_no_version_is_served_and_told_the_servers(fake_node):
    response = fake_node.send(a_later_releases_key=1)
    assert (response.status_code, response[VERSION_HEADER]) == (200, str(VERSION))


def test_a_newer_worker_is_told_to_upgrade_the_server_whatever_its_body(fake_node, admin):
    for api, path in ((fake_node.api, "node/sync/"), (Api(admin), "node/join/")):
        response = api.post(path, {}, headers={VERSION_HEADER: str(VERSION + 1)})
        assert response.status_code == 400
        assert "Upgrade the server" in response.json()["detail"]


@pytest.mark.parametrize(
    ("fields", "key", "words"),
    [
        ({"sequence": -1}, "sequence", "sequence"),
        ({"run": "\ud800"}, "run", "run"),
        ({"now": 1e300}, "now", "now"),
        ({"fault": "a\0"}, "fault", "fault"),
        ({"hardware": HARDWARE | {"cpus": 0}}, "hardware", "hardware.cpus"),
        ({"hardware": {"cpus": 1}}, "hardware", "memory_mb"),
        ({"hardware": HARDWARE | {"reported_labels": ["a b"]}}, "hardware", "is no label"),
        (attempt(output="abc"), "attempts", "attempts[0].output"),
        (attempt(ending=ENDING | {"outcome": "fine"}), "attempts", "attempts[0].ending.outcome"),
        (attempt(ending=ENDING | {"detail": "\ud800"}), "attempts", "attempts[0].ending.detail"),
    ],
)
def test_a_bad_report_gets_a_400_that_names_the_field(fake_node, fields, key, words):
    response = fake_node.send(**fields)
    assert response.status_code == 400
    assert words in response.json()[key][0]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "missing required field"),
        ([], "Expected `object`"),
        (attempt(ending=ENDING | {"outcome": "\ud800"}), "not valid Unicode"),
    ],
)
def test_a_body_that_is_no_report_gets_a_400_that_says_why(fake_node, body, words):
    response = fake_node.api.post("node/sync/", body)
    assert (response.status_code, words in response.text) == (400, True)
