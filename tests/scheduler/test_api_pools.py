import pytest
from django.contrib.auth.models import Group

from scheduler.models import Node, Pool
from tests.scheduler.builders import submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def api(admin):
    return Api(admin)


def test_a_pool_has_its_defaults_and_goes_by_name(api):
    assert api.post("pools/", {"name": "gpu.a100"}).status_code == 201
    defaults = {"executor": "worker", "policy": "strict", "aging_step_s": 86400, "aging_cap": 14}
    assert api.get("pools/gpu.a100/").json().items() >= (defaults | {"lease_ttl_s": 600}).items()


def test_a_pools_settings_can_change(api, lab):
    Group.objects.create(name="vision")
    change = {"lease_ttl_s": None, "groups": ["vision"], "max_priority": 3}
    assert api.patch("pools/lab/", change).json().items() >= change.items()
    assert list(api.patch("pools/lab/", {"executor": "worker"}).json()) == ["executor"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "lab"},
        {"name": "a/b"},
        {"name": ".."},
        {"policy": "lottery"},
        {"aging_step_s": 0},
        {"aging_cap": -1},
        {"lease_ttl_s": 10**12},
        {"groups": ["nobody"]},
    ],
    ids=str,
)
def test_a_bad_pool_names_its_field(api, lab, wrong):
    response = api.post("pools/", {"name": "new"} | wrong)
    assert (response.status_code, list(response.json())) == (400, list(wrong))
    assert Pool.objects.count() == 1


def test_an_error_can_quote_any_input(api):
    for body in ('{"name": "p", "policy": "\\ud800"}', '{"\\ud800": 1}'):
        assert api.post("pools/", body, content_type="application/json").status_code == 400


def test_a_pool_with_jobs_on_record_cannot_be_deleted(api, lab, farm, owner):
    submit(lab, owner)
    assert [api.delete(f"pools/{name}/").status_code for name in ("lab", "farm")] == [409, 204]


def test_a_hostlist_makes_many_nodes_and_repeats_count_once(api, lab):
    body = {"pool": "lab", "name": "r[01-03],r02", "cpus": 8, "memory_mb": 64}
    assert [node["name"] for node in api.post("nodes/", body).json()] == ["r01", "r02", "r03"]
    assert api.post("nodes/", body | {"name": "solo"}).json()["gpus"] == 0
    assert api.get("nodes/?pool=lab").json()["count"] == 5
    assert api.get("nodes/?pool=other").json()["count"] == 0


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("n[01", "position 2"),
        ("n[1-60000]x[1-60000]", "limit of 262,144"),
        ("n[1-2]", "already has n1"),
        ("ok,<b>", "'<b>'"),
        (",", "at least one"),
        ("x" * 200, "128 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_hostlist_names_the_cause_and_adds_nothing(api, lab, name, words):
    response = api.post("nodes/", {"pool": "lab", "name": name})
    assert words in response.json()["name"][0]
    assert Node.objects.count() == 1


def test_a_node_can_be_drained_resized_and_removed(api, lab, owner):
    job, path = submit(lab, owner), f"nodes/{lab.nodes.get().pk}/"
    assert api.post(path + "drain/").json()["drained"]
    assert not api.post(path + "resume/").json()["drained"]
    assert api.patch(path, {"cpus": 9}).json()["cpus"] == 9
    assert api.patch(path, {"name": "n2"}).status_code == 400
    assert (api.patch(path, {"gpus": 0}).status_code, api.delete(path).status_code) == (409, 409)
    api.post(f"jobs/{job.pk}/finish/")
    assert api.delete(path).status_code == 204
    assert api.get(f"jobs/{job.pk}/").json()["placement"] == [{"node": "n1", "gpus": []}]


def test_a_worker_reports_its_own_size(api, node):
    assert api.patch(f"nodes/{node.row.pk}/", {"cpus": 64}).status_code == 409
