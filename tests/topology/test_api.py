import io

import pytest

from tests.support.api import Api
from tests.topology.recorded import DATA, TWO_LEAVES, read
from topology import demo
from topology.models import Revision, RouteCheck, Topology

pytestmark = pytest.mark.django_db
ROOTED = TWO_LEAVES + "SwitchName=top Switches=a,b\n"


@pytest.fixture
def api(owner):
    return Api(owner)


@pytest.fixture
def hall(api):
    return api.post("topologies/", {"name": "hall", "text": TWO_LEAVES, "nodes": "n[1-8]"}).json()


@pytest.fixture
def checked(api, work):
    def checked(topology="hall", **question):
        response = api.post("route-checks/", {"topology": topology, **question})
        assert (response.status_code, response.json()["state"]) == (202, "queued")
        work()
        return api.get(f"route-checks/{response.json()['id']}/").json()

    return checked


def test_an_import_gives_its_findings_and_starts_a_check(api, hall, work):
    assert (hall["kind"], hall["format"], hall["revision"]) == ("tree", "conf", 1)
    assert {"severity": "warning", "code": "no-common-root", "line": 2}.items() < hall["findings"][
        1
    ].items()
    path = f"route-checks/{hall['route_check']}/"
    assert api.get(path + "tree/").status_code == 409
    work()
    run = api.get(path).json()
    assert (run["state"], run["progress"], run["error"]) == ("done", 1, None)
    sublists = [{"switch": "a", "nodes": "n[1-4]"}, {"switch": "b", "nodes": "n[5-8]"}]
    expected = {"passed": True, "sublists": sublists, "fallback": "", "depth": 2, "hops": 2}
    assert run["result"].items() >= expected.items()
    senders = api.get(path + "tree/").json()["senders"]
    assert (len(senders), senders["n5"], senders["n8"]) == (8, None, "n5")


def test_a_check_that_finds_a_fault_is_done_and_offers_a_repaired_file(api, hall, checked):
    run = checked(slurm_version="25.11.7", targets="n[3-6]")
    assert (run["state"], run["result"]["passed"], run["result"]["fallback"]) == (
        "done",
        False,
        "n[3-6]",
    )
    study = api.get(f"route-checks/{run['id']}/what-if/").json()["result"]
    assert [study[version]["controller_messages"] for version in ("legacy", "fixed")] == [4, 2]
    assert study["mended"]["text"].endswith("SwitchName=root Switches=a,b\n")


def test_a_check_takes_a_width_and_route_tree(api, hall, checked):
    run = checked(tree_width=3, route_tree=False)
    assert [each["nodes"] for each in run["result"]["sublists"]] == ["n[1-3]", "n[4-6]", "n[7-8]"]
    study = api.get(f"route-checks/{run['id']}/what-if/").json()["result"]
    assert [(at["tree_width"], at["hops"]) for at in study["widths"][:3]] == [
        (1, 8),
        (2, 3),
        (3, 2),
    ]
    assert study["mended"] is None


def test_a_check_compares_a_log_and_keeps_only_its_route_lines(api, checked):
    api.post(
        "topologies/", {"name": "poc", "text": (DATA / "scontrol-show-topology.txt").read_text()}
    )
    log = "a private line\n" + (DATA / "slurmctld-route-legacy.log").read_text()
    run = checked("poc", log=log)
    assert (run["result"]["log"]["behaves"], run["result"]["log"]["splits"][0]["line"]) == (
        "legacy",
        2,
    )
    assert "private" not in RouteCheck.objects.get(pk=run["id"]).log


def test_the_nodes_behind_a_relay_or_a_switch_are_listed(api, hall, checked):
    path = f"route-checks/{checked(route_tree=False, tree_width=1)['id']}/behind/"
    assert api.get(path + "?relay=n6").json() == {"cut_off": "n6", "behind": "n[7-8]"}
    assert api.get(path + "?switch=a").json() == {"cut_off": "n[1-4]", "behind": "n[5-8]"}
    assert {api.get(path + query).status_code for query in ("", "?relay=x", "?switch=n1")} == {400}


def test_a_file_that_cannot_be_used_gets_its_findings_and_is_not_stored(api):
    response = api.post("topologies/", {"name": "bad", "text": "SwitchName=a Switches=a,b\n"})
    assert response.status_code == 400
    assert {(f["code"], f["line"]) for f in response.json()["findings"]} == {
        ("cycle", 1),
        ("unknown-child", 1),
    }
    assert not Topology.objects.exists()


@pytest.mark.parametrize(
    "wrong", [{"name": "a b"}, {"nodes": "n[1-60000]x[1-60000]"}, {"text": ""}], ids=str
)
def test_a_bad_import_names_its_field(api, wrong):
    response = api.post("topologies/", {"name": "hall", "text": TWO_LEAVES} | wrong)
    assert (response.status_code, response.json().keys() - {"findings"}) == (400, wrong.keys())


@pytest.mark.parametrize(
    "wrong",
    [
        {"topology": "nowhere"},
        {"revision": 7},
        {"targets": "n[1-9]"},
        {"targets": "n[1"},
        {"tree_width": 0},
        {"slurm_version": "newest"},
        {"log": "nothing about routes"},
    ],
    ids=str,
)
def test_a_bad_check_names_its_field(api, hall, wrong):
    response = api.post("route-checks/", {"topology": "hall"} | wrong)
    assert (response.status_code, list(response.json())) == (400, list(wrong))
    assert RouteCheck.objects.count() == 1


def test_an_upload_is_imported_with_its_error(api):
    upload = io.BytesIO(ROOTED.encode("utf-16"))
    response = api.post("topologies/", {"name": "hall", "file": upload}, format="multipart")
    assert (response.status_code, response.json()["findings"][0]["code"]) == (
        201,
        "byte-order-mark",
    )


def test_a_flat_topology_is_checked_only_with_targets(api, checked):
    flat = api.post("topologies/", {"name": "flat", "text": "- topology: t\n  flat: true\n"}).json()
    assert (flat["kind"], flat["route_check"]) == ("flat", None)
    assert "targets" in api.post("route-checks/", {"topology": "flat"}).json()
    assert checked("flat", targets="n[1-40]")["result"]["hops"] == 2
    assert "Export YAML" in api.get("topologies/flat/export/conf/").text


def test_a_check_that_would_take_too_long_fails_with_the_cause(api, checked, monkeypatch):
    api.post("topologies/", {"name": "hall", "text": ROOTED})
    monkeypatch.setattr("topology.fabric.routing.BASE_STEPS", -1000)
    run = checked()
    assert (run["state"], run["result"], "nest too deeply" in run["error"]) == (
        "failed",
        None,
        True,
    )


def test_every_revision_is_kept_and_can_be_checked_and_exported(api, hall, checked):
    assert api.post("topologies/", {"name": "hall", "text": ROOTED}).json()["revision"] == 2
    assert [each["revision"] for each in api.get("topologies/").json()["results"]] == [2]
    assert [
        each["revision"] for each in api.get("topologies/hall/revisions/").json()["results"]
    ] == [2, 1]
    assert api.get("topologies/hall/?revision=1").json()["text"] == TWO_LEAVES
    assert {api.get(f"topologies/hall/?revision={n}").status_code for n in (3, "x")} == {404}
    assert [checked(slurm_version="25.11", **old)["passed"] for old in ({}, {"revision": 1})] == [
        True,
        False,
    ]
    assert read(api.get("topologies/hall/export/yaml/").text).topologies == read(ROOTED).topologies
    assert api.get("route-checks/?topology=hall").json()["count"] == 4


def test_a_stored_file_still_opens_under_a_lower_limit(settings, api, hall, checked):
    settings.SHUNTER_MAX_HOSTLIST = 4
    assert checked()["passed"]
    assert "limit of 4" in api.post("topologies/", {"name": "new", "text": TWO_LEAVES}).text


def test_only_its_owner_and_admins_revise_or_delete_a_topology(api, hall, admin, outsider):
    other = Api(outsider)
    assert other.post("topologies/", {"name": "hall", "text": ROOTED}).status_code == 403
    assert other.delete("topologies/hall/").status_code == 403
    assert other.post(f"route-checks/{hall['route_check']}/cancel/").status_code == 403
    assert other.post("route-checks/", {"topology": "hall"}).status_code == 202
    assert Api(admin).delete("topologies/hall/").status_code == 204
    assert not Revision.objects.exists()


def test_the_demo_has_the_tickets_four_topologies(admin, work):
    demo.seed(admin)
    work()
    after, before = (
        RouteCheck.objects.filter(slurm_version=version, revision__node_count=32).order_by("pk")
        for version in ("26.05.2", "26.05.1")
    )
    assert [[each["switch"] for each in check.result["sublists"]] for check in after] == [
        ["sw_a", "sw_b"],
        ["leaf_a1", "leaf_a2", "leaf_b1", "leaf_b2"],
        ["sw_a", "sw_b", "sw_c"],
        ["sw_a", "sw_b"],
    ]
    assert all(check.passed for check in after)
    assert [check.passed for check in before] == [False, True, False, True]
