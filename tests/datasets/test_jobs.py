"""A job gets the dataset that it named, and can read it."""

import hashlib
import random
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets import tasks
from datasets.models import Dataset
from datasets.services import corpora, evaluations
from scheduler.models import UnixAccount
from scheduler.services import jobs
from shunter.common import process_limits
from tests.scheduler.builders import FakeNode, submit, worker_pool
from tests.shunter.node.builders import LocalNode, as_root
from tests.support.api import Api

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("home")]

NOISE = random.Random(0).randbytes(20_000)


def upload(user, content=NOISE):
    body = {"name": "d", "file": SimpleUploadedFile("x", content)}
    return Api(user).post("datasets/", body, format="multipart")


def check(user):
    tasks.check(evaluations.start_check(Dataset.objects.get(), by=user, seq_len=64).pk)
    return Dataset.objects.get().status.state


@pytest.fixture
def farm(admin):
    return worker_pool(admin, "farm")


@pytest.fixture
def run_spec(tmp_path_factory):
    """Runs a spec from the server under a real supervisor."""
    node = LocalNode(tmp_path_factory.mktemp("node"))
    yield lambda spec: node.run(spec.pop("script"), **spec)
    node.launcher.close()


def spec_of(farm, owner, command):
    node = FakeNode(farm, "n1", is_root=True)
    UnixAccount.objects.create(user=owner, name="daemon")
    upload(owner)
    check(owner)
    submit(farm, owner, dataset="d", command=command)
    return node.sync()[0]["spec"]


@as_root
def test_a_mapped_users_job_reads_their_upload_in_the_closed_data_folder(
    farm, owner, home, run_spec
):
    home.chmod(0o700)
    script = 'id -un; sha256sum < "$SHUNTER_DATASET"; ls ' + f"{home} 2>&1 | grep -c denied"
    _, text = run_spec(spec_of(farm, owner, script))
    assert text.split() == ["daemon", hashlib.sha256(NOISE).hexdigest(), "-", "1"]
    assert Dataset.objects.get().status.state == "passed"


@as_root
def test_a_node_that_lacks_the_upload_says_what_to_do(farm, owner, run_spec):
    spec = spec_of(farm, owner, "echo ran")
    Path(Dataset.objects.get().path).unlink()
    ending, text = run_spec(spec)
    assert ("SHUNTER_DATASET_UPLOADS" in ending["detail"], text) == (True, "")


def test_the_page_says_which_jobs_can_read_an_upload(owner, browse, settings, tmp_path_factory):
    upload(owner)
    assert "only worker nodes on this machine" in browse(owner).get("/datasets/d/").text
    Api(owner).delete("datasets/d/")
    settings.SHUNTER_DATASET_UPLOADS = str(folder := tmp_path_factory.mktemp("shared") / "new")
    with process_limits.umask(0o077):
        upload(owner)
    assert "only worker nodes" not in browse(owner).get("/datasets/d/").text
    assert folder.stat().st_mode & 0o777 == 0o711


def test_a_deleted_name_is_kept_while_another_users_job_names_it(farm, admin, owner, outsider):
    upload(owner)
    job = submit(farm, owner, dataset="d")
    Api(owner).delete("datasets/d/")
    for user in (outsider, admin):
        assert "1 unfinished job" in upload(user).json()["name"][0]
    assert not Dataset.objects.exists()
    jobs.cancel(job, by=owner)
    assert upload(outsider).status_code == 201


@pytest.mark.parametrize("again", ["owner", "outsider"], ids=["its owner", "the jobs' owner"])
def test_who_may_use_a_deleted_name_again(farm, owner, outsider, again, request):
    upload(owner)
    submit(farm, outsider, dataset="d")
    Api(owner).delete("datasets/d/")
    assert upload(request.getfixturevalue(again)).status_code == 201


def test_deleting_asks_about_the_jobs_that_name_it(farm, owner, outsider, browse):
    upload(owner)
    submit(farm, outsider, dataset="d")
    assert "named by 1 unfinished job" in browse(owner).get("/datasets/d/").text


def test_a_failing_upload_is_replaced_and_its_waiting_job_gets_the_new_file(
    farm, owner, outsider, home
):
    def replace(user, content):
        body = {"file": SimpleUploadedFile("x", content)}
        return Api(user).post("datasets/d/replace/", body, format="multipart")

    node, old = FakeNode(farm, "n1"), Path(upload(owner, b"again " * 5000).json()["path"])
    assert check(owner) == "failing"
    submit(farm, outsider, dataset="d")
    assert replace(outsider, NOISE).status_code == 403
    assert replace(owner, b"x").status_code == 400
    assert list((home / "datasets").iterdir()) == [old]

    new = replace(owner, NOISE).json()
    assert (new["state"], new["version"], new["size"]) == ("unchecked", 2, len(NOISE))
    assert list((home / "datasets").iterdir()) == [Path(new["path"])]
    assert check(owner) == "passed"
    submit(farm, owner, held=True)
    assert node.sync()[0]["spec"]["env"]["SHUNTER_DATASET"] == new["path"]


def test_a_file_given_by_its_path_is_never_replaced(owner, settings, tmp_path_factory):
    settings.SHUNTER_DATASET_ROOTS = [str(root := tmp_path_factory.mktemp("root"))]
    (root / "corpus").write_bytes(NOISE)
    corpora.register(by=owner, name="d", path=str(root / "corpus"))
    body = {"file": SimpleUploadedFile("x", NOISE[::-1])}
    assert Api(owner).post("datasets/d/replace/", body, format="multipart").status_code == 409
    assert (root / "corpus").read_bytes() == NOISE
