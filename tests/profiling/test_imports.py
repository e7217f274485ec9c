import gzip
import io
import os

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from profiling import tasks
from profiling.models import ProfileImport, ProfileRun
from profiling.services import imports
from tests.profiling.builders import CAPTURES, line, own_lines
from tests.support.api import Api

pytestmark = pytest.mark.django_db(transaction=True)


def upload(user, data, cluster="old"):
    body = {"file": SimpleUploadedFile("export.lp", data), "cluster": cluster}
    return Api(user).post("profile-imports/", body, format="multipart")


def imported(user, data):
    response = upload(user, data)
    assert (response.status_code, response.json()["state"]) == (202, "queued")
    tasks.import_file(response.json()["id"])
    return Api(user).get(f"profile-imports/{response.json()['id']}/").json()


def as_exported(*captures):
    """Lay captures out as `influx_inspect export` does: one field a line, in nanoseconds."""
    yield "# DDL\nCREATE DATABASE slurm WITH NAME autogen\n# DML\n# CONTEXT-DATABASE:slurm\n"
    for name in captures:
        for head, fields, time in map(str.split, (CAPTURES / name).read_text().splitlines()):
            yield from (f"{head} {field} {time}000000000\n" for field in fields.split(","))


def test_an_export_in_both_schemas_counts_once_however_often_it_is_imported(admin, home):
    export = "".join(as_exported("22.05-per-field.lp", "26.05-grouped-multi.lp"))
    for _ in range(2):
        run = imported(admin, gzip.compress(export.encode()))
        assert (run["state"], run["result"]["jobs"], run["result"]["dropped"]) == ("done", 6, 0)
        step = ProfileRun.objects.get(cluster="old", job=3).steps.get(step="0")
        assert (step.samples, step.peak_rss_kib, step.cpu_time_s) == (38, 52324, 7.72)
    assert ProfileRun.objects.get(cluster="testcluster", job=11).user == "alice"
    assert list((home / "imports").iterdir()) == []


def test_bad_lines_are_listed_and_the_rest_kept(admin, browse):
    result = imported(admin, (line() + "cpu,host=a idle=1 1\n" + line(cluster="shunter")).encode())
    assert [fault["line"] for fault in result["result"]["faults"]] == [2, 3]
    assert "Line 2: unable to parse" in browse(admin).get("/profiles/import/").text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"time,RSS\n1,2\n", "Nothing could be imported. The first fault is on line 1"),
        (b"# DML\n", "It has no samples"),
        (gzip.compress(own_lines(999).encode())[:-20], "lines before that are kept"),
    ],
    ids=range(3),
)
def test_a_file_that_cannot_be_imported_fails_with_the_cause(admin, data, cause):
    run = imported(admin, data)
    assert (run["state"], cause in run["error"]) == ("failed", True), run


def test_only_admins_import_and_never_into_our_own_cluster(admin, owner, browse):
    assert (
        upload(owner, b"x").status_code == browse(owner).get("/profiles/import/").status_code == 403
    )
    assert "only its nodes" in upload(admin, b"x", "shunter").json()["cluster"][0]


def test_an_upload_has_a_limit_of_its_own(admin, settings):
    settings.SHUNTER_MAX_BODY_MB, settings.SHUNTER_MAX_UPLOAD_MB = 1, 3
    assert upload(admin, b"\n" * 2**21).status_code == 202
    assert "limit of 3 MB" in upload(admin, b"\n" * 2**22).json()["detail"]


def test_a_cancelled_imports_file_is_deleted(admin, home):
    cancelled, waiting = (upload(admin, line().encode()).json()["id"] for _ in range(2))
    assert Api(admin).post(f"profile-imports/{cancelled}/cancel/").json()["state"] == "cancelled"
    for file in (home / "imports").iterdir():
        os.utime(file, (0, 0))
    tasks.tidy()
    [left] = (home / "imports").iterdir()
    assert left.name == ProfileImport.objects.get(pk=waiting).stored_as


def test_the_command_shows_its_progress(home, monkeypatch):
    monkeypatch.setattr(imports, "LINES_PER_BATCH", 500)
    (home / "big.lp").write_text(own_lines(2000))
    out, progress = io.StringIO(), io.StringIO()
    call_command("import_profiles", home / "big.lp", cluster="old", stdout=out, stderr=progress)
    assert out.getvalue() == "Imported 2,000 lines of 1 job, and dropped 0.\n"
    assert progress.getvalue().count("%") >= 4
    assert ProfileRun.objects.get().samples == 2000
    with pytest.raises(CommandError, match="No such file"):
        call_command("import_profiles", home / "none.lp", cluster="old")


def from_database(name, text):
    return f"# CONTEXT-DATABASE:{name}\n{text}"


@pytest.mark.parametrize(
    ("files", "sign"),
    [
        ([line() + line(at=86_400)], "long pause"),
        ([own_lines(9), line(at=200) + line(at=201)], "long pause"),
        ([line(sluid="sA") + line(at=1, sluid="sB")], "SLUIDs or users"),
        ([line(user="ada"), line(at=1, user="bo")], "SLUIDs or users"),
        ([line(uid=1) + line(at=1, uid=2)], "SLUIDs or users"),
        ([from_database("a", line()) + from_database("b", line(host="n2"))], "databases"),
    ],
    ids=range(6),
)
def test_an_import_warns_of_jobs_that_share_an_id(admin, browse, files, sign):
    for text in [*files, files[-1]]:
        result = imported(admin, (text + line(job=2)).encode())["result"]
    [warning] = result["warnings"]
    assert (result["mixed"], "old job 1" in warning, sign in warning) == (1, True, True)
    assert warning in browse(admin).get("/profiles/import/").text
    run = ProfileRun.objects.get(job=1)
    assert sign in browse(admin).get(run.get_absolute_url()).text
    assert Api(admin).get(f"profiles/{run.pk}/").json()["figures"] == "mixed"


@pytest.mark.parametrize("capture", sorted(CAPTURES.glob("*.lp")), ids=lambda path: path.name)
def test_one_clusters_real_jobs_draw_no_warning(admin, capture):
    assert imported(admin, capture.read_bytes())["result"]["warnings"] == []


def test_sparse_samples_draw_no_warning_and_a_filled_pause_ends_one(admin):
    sparse = "".join(line(at=600 * n, job=2) for n in range(9))
    assert imported(admin, sparse.encode())["result"]["mixed"] == 0
    lines = own_lines(900).splitlines(keepends=True)
    assert imported(admin, "".join(lines[:99] + lines[800:]).encode())["result"]["mixed"] == 1
    assert imported(admin, "".join(lines).encode())["result"]["mixed"] == 0


def test_the_command_warns_of_jobs_that_share_an_id(home):
    (home / "two.lp").write_text(line() + line(at=86_400))
    errors = io.StringIO()
    call_command("import_profiles", home / "two.lp", cluster="old", stderr=errors)
    assert "old job 1" in errors.getvalue()
