from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from scheduler.models import Event
from scheduler.services import jobs, nodes, pools
from tests.scheduler.builders import queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def listed(user, **filters):
    response = Api(user).get("events/", filters)
    assert response.status_code == 200, response.text
    return response.json()["results"]


def test_a_jobs_events_tell_each_move(lab, owner, outsider):
    job = submit(lab, owner)
    jobs.finish(job, by=owner, exit_code=3)
    submitted, started, ended = listed(outsider, job=job.pk)
    assert (submitted["from_state"], submitted["to_state"]) == (None, "queued")
    assert (started["cause"], started["by"], started["text"]) == (None, None, "Granted on n1")
    assert ended == {
        "id": ended["id"],
        "at": ended["at"],
        "kind": "ended",
        "job": job.pk,
        "node": None,
        "pool": "lab",
        "from_state": "running",
        "to_state": "failed",
        "cause": "returned",
        "try_number": 1,
        "final": True,
        "by": "owner",
        "text": "Failed with exit code 3",
    }


def test_events_are_filtered_by_node_pool_kind_and_time(lab, farm, node, admin):
    queue(lab, admin)
    Event.objects.update(at=F("at") - timedelta(days=1))
    nodes.drain(node.row, by=admin)

    def kinds(**filters):
        return [event["kind"] for event in listed(admin, **filters)]

    assert kinds(node="n1") == kinds(pool="farm") == ["node_joined", "node_up", "node_drained"]
    assert kinds(pool="lab") == kinds(kind="submitted") == ["submitted"]
    assert kinds(since=(timezone.now() - timedelta(hours=1)).isoformat()) == ["node_drained"]
    assert (
        listed(admin, kind="node_joined")[0]["text"]
        == "Node joined: 2 CPUs, 1 GB of memory, 0 GPUs"
    )
    assert kinds(pool="none") == kinds(node="none") == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("kind", "x"), ("since", "yesterday"), ("since", "0001-01-01T00:00+05:00"), ("job", "x")],
)
def test_a_bad_filter_is_named(admin, browse, name, value):
    assert list(Api(admin).get("events/", {name: value}).json()) == [name]
    assert f"The filter “{name}” is ignored" in browse(admin).get("/events/", {name: value}).text


def test_a_private_pool_hides_names_and_owners_in_events(lab, admin, owner, outsider, browse):
    pools.change(lab, by=admin, private=True)
    job = queue(lab, owner, name="hush-old")
    jobs.change(job, by=owner, name="hush-new")
    assert [(e["by"], e["text"]) for e in listed(outsider)] == [
        (None, "Submitted"),
        (None, "Changed"),
    ]
    for path in ("/events/", job.get_absolute_url()):
        page = browse(outsider).get(path).text
        assert ("hush" in page, "by owner" in page) == (False, False)
    for viewer in (owner, admin):
        assert listed(viewer)[1]["by"] == "owner"
        assert f"#{job.pk} hush-new" in browse(viewer).get("/events/").text


def test_an_empty_page_says_what_to_do(owner, browse):
    assert "Nothing has happened yet" in browse(owner).get("/events/").text
    assert "Show every event" in browse(owner).get("/events/?kind=ended").text
