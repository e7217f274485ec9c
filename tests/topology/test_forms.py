"""The forms keep what they were given, and ask before they change what pools use."""

import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from scheduler.services import pools
from tests.topology.recorded import DATA, TWO_LEAVES
from topology import services
from topology.models import Revision

pytestmark = pytest.mark.django_db

OTHER = "SwitchName=only Nodes=n[1-8]\n"
LOG = (DATA / "slurmctld-route-legacy.log").read_text()


@pytest.fixture
def client(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def hall(owner):
    return services.import_file(by=owner, name="hall", text=TWO_LEAVES)


def shown(response):
    """What a browser would send if the button were pressed."""
    return {f.name: f.value() for f in response.context["form"] if f.value() not in (None, False)}


@pytest.mark.parametrize("wrong", [{"name": "not a name"}, {"nodes": "n[1"}], ids=["name", "nodes"])
def test_an_upload_stays_in_the_box_whichever_field_is_refused(client, wrong):
    form = {"name": "hall", "text": "old", "file": io.BytesIO(OTHER.encode())} | wrong
    assert shown(client.post("/import-topology/", form))["text"] == OTHER


def test_an_uploaded_log_stays_in_the_box_when_the_version_is_refused(client, hall):
    log = SimpleUploadedFile("log", f"a secret\n{LOG}".encode())
    form = {"slurm_version": "x", "tree_width": 16, "log_file": log}
    kept = shown(client.post("/topologies/hall/check/", form))["log"]
    assert ("ROUTE: split_hostlist" in kept, "a secret" in kept) == (True, False)


def test_revising_without_a_change_makes_no_revision(client, hall):
    form = shown(client.get("/topologies/hall/revise/"))
    form["text"] = form["text"].replace("\n", "\r\n")
    assert "is the same as revision 1" in client.post("/topologies/hall/revise/", form).text
    client.post("/topologies/hall/revise/", form | {"nodes": "n[1-8]"})
    assert [each.nodes for each in Revision.objects.order_by("number")] == ["", "n[1-8]"]


def test_revising_asks_before_it_undoes_a_revision_saved_meanwhile(client, hall, admin):
    form = shown(client.get("/topologies/hall/revise/")) | {"nodes": "n[1-8]"}
    newer = services.import_file(by=admin, name="hall", text=OTHER)
    assert "saved since you opened" in client.post("/topologies/hall/revise/", form).text
    assert hall.topology.latest() == newer
    client.post("/topologies/hall/revise/", form | {"confirmed": newer.pk})
    assert hall.topology.latest().number == 3


def test_only_someone_who_may_replace_a_used_topology_is_asked(hall, admin, outsider, browse):
    pools.create(by=admin, name="farm", topology=hall.topology)
    page = browse(outsider).post("/import-topology/", {"name": "hall", "text": OTHER}).text
    assert ("Only its owner" in page, "tick the box" in page) == (True, False)


def test_revise_names_the_pools_and_then_needs_no_question(client, hall, admin):
    pools.create(by=admin, name="farm", topology=hall.topology)
    opened = client.get("/topologies/hall/revise/")
    assert "The pool farm places jobs by hall" in opened.text
    client.post("/topologies/hall/revise/", shown(opened) | {"text": OTHER})
    assert hall.topology.latest().text == OTHER
