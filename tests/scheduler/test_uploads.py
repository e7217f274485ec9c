"""Uploaded folders, as the server keeps them."""

import base64
import io
import stat
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler.models import Upload
from scheduler.services import jobs, retention, uploads
from tests.scheduler.builders import submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def archive(name="train.py", mode=0o644):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as file:
        (member := zipfile.ZipInfo(name)).external_attr = mode << 16
        file.writestr(member, "text")
    return packed.getvalue()


def post(user, content, **fields):
    body = {"name": "../my code", "archive": base64.b64encode(content).decode()}
    return Api(user).post("uploads/", body | fields)


def test_only_its_job_can_fetch_it_and_only_while_it_runs(farm, node, owner):
    name = post(owner, archive()).json()["name"]
    assert name.startswith("_my_code-")
    job = submit(farm, owner, upload=name)
    [order] = node.sync()
    as_job = Api(order["spec"]["upload"]["token"])
    assert as_job.get("node/upload/").content == archive()
    assert Api(owner).get("node/upload/").status_code == 401
    node.sync(node.ended(job))
    assert as_job.get("node/upload/").status_code == 401


@pytest.mark.parametrize(
    "content",
    [b"text", archive("../up"), archive("/etc/x"), archive("link", stat.S_IFLNK | 0o777)],
    ids=["no archive", "parent", "absolute", "link"],
)
def test_an_archive_that_could_leave_its_folder_is_refused(owner, content):
    assert list(post(owner, content).json()) == ["archive"]


def test_one_that_unpacks_to_too_much_is_refused(owner, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UNPACKED_BYTES", 3)
    assert "when unpacked" in post(owner, archive()).text


def test_a_repeat_gets_the_same_name_only_with_a_key(owner):
    names = [post(owner, archive(), key=key).json()["name"] for key in ("k", "k", "", "")]
    assert (names[0] == names[1], len(set(names))) == (True, 3)


def test_it_is_refused_where_it_cannot_be_honoured(farm, lab, owner, outsider):
    job = {"pool": "farm", "command": "true", "upload": post(owner, archive()).json()["name"]}
    assert "You have no upload" in Api(outsider).post("jobs/", job).text
    assert "workdir" in Api(owner).post("jobs/", job | {"workdir": "/data"}).json()
    assert "cannot unpack" in Api(owner).post("jobs/", job | {"pool": "lab", "command": ""}).text


def test_it_expires_once_no_active_job_needs_it(farm, owner):
    job = submit(farm, owner, upload=uploads.store(archive(), by=owner, name="a").name)
    Upload.objects.update(created_at=timezone.now() - timedelta(days=8))
    retention.expire()
    assert Upload.objects.exists()
    jobs.cancel(job, by=owner)
    retention.expire()
    assert not Upload.objects.exists()


def test_a_rerun_or_a_copy_says_that_it_shares_the_folder(farm, owner, browse):
    name = uploads.store(archive(), by=owner, name="a").name
    jobs.cancel(job := submit(farm, owner, upload=name, array="0-0"), by=owner)
    client, words = browse(owner), f"folder, ~/shunter-uploads/{name}, with the files"
    assert words in client.get(f"/submit/?copy={job.pk}").text
    assert words in client.post(f"/arrays/{job.array_id}/resubmit/", follow=True).text
    assert words in client.post(f"/jobs/{job.pk}/resubmit/", follow=True).text
