import io
import json

import pytest

from tests.topology.recorded import DATA, TWO_LEAVES, cases
from topology import demo, services
from topology.charts.fan_out import FALLBACK
from topology.charts.tree import MAX_ROWS
from topology.models import RouteCheck, Topology

pytestmark = pytest.mark.django_db


@pytest.fixture
def client(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def checked(owner, work):
    def checked(text, nodes="", **question):
        revision = services.import_file(by=owner, name="hall", text=text, nodes=nodes)
        check = services.start_check(revision, by=owner, **question)
        work()
        return check

    return checked


def labels(response):
    return [note["text"] for note in response.context["drawing"].figure["layout"]["annotations"]]


def test_findings_stand_beside_their_lines_also_in_a_long_file(client):
    text = (
        "".join(f"SwitchName=s{n} Nodes=n{n}\n" for n in range(1, 500))
        + "SwitchName=t Switches=s[1-499]"
    )
    form = {"name": "hall", "text": text.replace("=n300", "=n300 Rack=1")}
    lines = client.post("/import-topology/", form, follow=True).context["lines"]
    assert [(line.number, line.findings[0]["code"]) for line in lines if line.findings] == [
        (300, "unknown-key")
    ]
    assert sum(1 + line.skipped for line in lines) == 500 > 10 * len(lines)


def test_a_refused_upload_shows_its_findings_and_stores_nothing(client):
    upload = io.BytesIO(b"SwitchName=a Switches=b\n")
    assert "not declared" in client.post("/import-topology/", {"name": "hall", "file": upload}).text
    assert not Topology.objects.exists()


def test_every_importable_recorded_file_has_its_pages(client, work):
    for case in (each for each in cases("configs.jsonl") if each["kind"]):
        form = {"name": case["id"], "text": case["text"], "nodes": case["nodes"]}
        assert "Slurm would" in client.post("/import-topology/", form, follow=True).text
    assert "Queued" in client.get(RouteCheck.objects.first().get_absolute_url()).text
    work()
    assert client.get("/topologies/").text.count("Passed") > 20
    for check in RouteCheck.objects.all():
        assert "Before and after" in client.get(check.get_absolute_url()).text


def test_the_form_starts_a_check_with_an_uploaded_log(client, checked, work):
    checked((DATA / "slurmctld-route.topology.yaml").read_text())
    form = {"slurm_version": "26.05.1", "tree_width": 16, "route_tree": "on"}
    assert (
        "whole version"
        in client.post("/topologies/hall/check/", form | {"slurm_version": "x"}).text
    )
    with (DATA / "slurmctld-route-fixed.log").open("rb") as log:
        url = client.post("/topologies/hall/check/", form | {"log_file": log}).url
    work()
    page = client.get(url + "?fails=sw_a").text
    assert "behaves as after the fix" in page
    assert "<b>8</b> <code>node[1-8]</code>" in page
    assert "No target or switch" in client.get(url + "?fails=nothing").text


def test_fallback_edges_stand_out_and_hovers_have_hostlists(client, checked):
    figure = client.get(checked(TWO_LEAVES, "n[1-9]").get_absolute_url()).context["drawing"].figure
    [edge] = [
        trace for trace in figure["data"] if trace.get("line", {}).get("color") == FALLBACK.colour
    ]
    assert (edge["line"]["dash"], len(edge["x"])) == ("dot", 3)
    assert "On to 3 more: n[2-4]" in json.dumps(figure)


@pytest.mark.parametrize("version", ["26.05.1", "26.05.2"])
def test_ten_thousand_nodes_stay_readable_and_each_can_be_reached(client, checked, version):
    text = "".join(f"SwitchName=s{n} Nodes=n[{n * 20}-{n * 20 + 19}]\n" for n in range(500))
    path, query = checked(text, slurm_version=version).get_absolute_url(), ""
    for _ in range(5):
        response = client.get(path + query)
        assert len(labels(response)) <= 3 * MAX_ROWS
        if "n9999" in labels(response):
            return
        query = response.context["drawing"].links[-1].url.removesuffix("#drawing")
    pytest.fail("four clicks did not reach the last node")


def test_the_forest_opens_at_any_switch(client, admin):
    demo.seed(admin)
    assert "pod3 · 1,000 nodes" in labels(client.get("/topologies/demo-campus/"))
    opened = client.get("/topologies/demo-campus/?at=pod3")
    assert "rack099 · 40 nodes" in labels(opened)
    assert [vertex.label.split()[0] for vertex in opened.context["drawing"].trail] == [
        "No",
        "core",
        "pod3",
    ]
    for odd in ("at=nothing", "at=rack001", "span=900-5", "span=x"):
        assert client.get(f"/topologies/demo-campus/?{odd}").status_code == 200


def test_a_repaired_file_is_adopted_only_by_the_owner_and_only_while_it_is_current(
    checked, browse, owner, outsider
):
    path = checked(TWO_LEAVES).get_absolute_url() + "mended/"
    assert "SwitchName=root" in browse(outsider).get(path).text
    assert browse(outsider).post(path).status_code == 403
    assert browse(owner).post(path, follow=True).context["revision"].findings == []
    assert "has a newer revision" in browse(owner).post(path, follow=True).text
