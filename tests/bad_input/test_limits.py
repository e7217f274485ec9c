"""Past a limit, the answer names it, and nothing has been expanded or stored."""

import gzip
import tracemalloc

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from core.services import tokens
from tests.profiling.builders import write
from tests.scheduler.builders import lease_pool, queue
from tests.support.api import Api
from topology import services as topologies
from topology.fabric import files

pytestmark = pytest.mark.usefixtures("db")

JOB = {"pool": "lab"}
HUGE = "n[1-1000]x[1-1000]"
"""Written out, these names take 60 MB."""
YAML = f"- topology: a\n  tree:\n    switches:\n    - switch: a\n      nodes: {HUGE}\n"
LARGE = "x" * 2**20
NAMES = "limit of 262,144"
MAX_MEMORY = 12 << 20


def packed():
    return gzip.compress(b"\n" * (20 << 20), 1)


def cases(admin, owner, browse):
    api, pages, form = Api(admin), browse(admin), {"nodes": 1, "cpus": 1, "gpus": 0, "priority": 0}
    tokens.use(secret := tokens.issue(user=admin, name="test"))
    bomb, gzipped = packed(), {"Content-Encoding": "gzip"}

    def upload(path, content, **fields):
        return api.post(path, {"file": SimpleUploadedFile("f", content), **fields}, "multipart")

    return [
        ("limit of 1 MB", api.post, "jobs/", {"command": LARGE}),
        ("limit of 1 MB", pages.post, "/submit/", {"command": LARGE}),
        ("limit of 1 MB", upload, "topologies/", LARGE.encode()),
        ("limit of 1 MB", write, secret, LARGE + "x"),
        ("limit of 1 MB", lambda: write(secret, bomb, **gzipped)),
        ("limit of 1 MB", upload, "replays/", bomb),
        ("limit of 2 MB", upload, "datasets/", LARGE.encode() * 2),
        ("limit of 2 MB", upload, "profile-imports/", LARGE.encode() * 2),
        ("from 1 to 10,000 jobs", api.post, "jobs/", [{}] * 10_001),
        ("from 1 to 10,000 jobs", api.post, "jobs/", [JOB | {"array": 6000}] * 100),
        ("from 1 to 10,000 jobs", api.post, "jobs/", JOB | {"array": 10**6}),
        ("at most 10,000 jobs", api.post, "jobs/", JOB | {"array": "1-1000000"}),
        ("at most 10,000 jobs", pages.post, "/submit/", JOB | form | {"array": "1-1000000"}),
        ("at most 10,000 ids", api.post, "jobs/", JOB | {"after": [0] * 10_001}),
        ("up to 10,000 job ids", pages.post, "/submit/", JOB | form | {"after": "1-1000000"}),
        ("the limit is 3", Api(owner).post, "jobs/", JOB | {"array": 3}),
        (NAMES, api.post, "nodes/", JOB | {"name": HUGE}),
        (NAMES, api.post, "nodes/", JOB | {"name": "n," * 300_000}),
        (NAMES, pages.post, "/pools/lab/add-nodes/", form | {"name": HUGE, "memory_mb": 0}),
        (NAMES, api.post, "topologies/", {"name": "t", "text": f"SwitchName=a Nodes={HUGE}"}),
        (NAMES, api.post, "topologies/", {"name": "t", "text": YAML}),
        (NAMES, api.post, "topologies/", {"name": "t", "text": "", "nodes": HUGE}),
        (NAMES, api.post, "route-checks/", {"topology": "hall", "targets": HUGE}),
        ("less than or equal to 1000", api.get, "jobs/?page_size=1001"),
        ("less than or equal to 9223", api.get, f"jobs/?array={2**63}"),
        ("at most 32 items", api.post, "jobs/", JOB | {"labels": [0] * 50_000}),
        ("at most 4 items", api.post, "jobs/", JOB | {"retry_on": [0] * 50_000}),
        ("at most 100 items", api.post, "replays/", {"policies": [0] * 50_000}),
        ("at most 100 items", api.post, "write-tokens/", {"clusters": [[]] * 50_000}),
        ("at most 64 items", api.post, "dataset-benchmarks/", {"seq_len": [0] * 50_000}),
    ]


def test_each_limit_is_named_before_anything_is_expanded_or_stored(
    settings, admin, owner, browse, home
):
    settings.SHUNTER_MAX_BODY_MB, settings.SHUNTER_MAX_UPLOAD_MB = 1, 2
    settings.SHUNTER_MAX_QUEUED_PER_USER = 3
    queue(lease_pool(admin, "lab"), owner)
    topologies.import_file(by=admin, name="hall", text="SwitchName=a Nodes=n1")
    browse(admin).get("/submit/")  # What loads once should not count as memory.

    for number, (words, call, *arguments) in enumerate(cases(admin, owner, browse)):
        tracemalloc.start()
        try:
            with CaptureQueriesContext(connection) as queries:
                answer = call(*arguments)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        inserts = [each["sql"] for each in queries if each["sql"].startswith("INSERT")]
        assert words in answer.text, number
        assert (inserts, list(home.iterdir())) == ([], []), number
        assert peak < MAX_MEMORY, number


def test_a_topology_with_too_many_lines_is_refused_before_any_is_read():
    [finding] = files.read("nonsense\n" * 4, limit=3).findings
    assert "more entries than the limit of 3" in finding.message


def test_an_admin_has_no_limit_of_queued_jobs(settings, admin):
    settings.SHUNTER_MAX_QUEUED_PER_USER = 1
    lease_pool(admin, "lab")
    assert Api(admin).post("jobs/", [JOB] * 2).status_code == 201


def test_the_form_refuses_a_moment_that_no_database_holds(admin, browse):
    lease_pool(admin, "lab")
    asked = JOB | {"nodes": 1, "cpus": 1, "gpus": 0, "priority": 0}
    answer = browse(admin).post("/submit/", asked | {"not_before": "9999-12-31T23:59-23:00"})
    assert "years 1 to 9999" in answer.text


@pytest.mark.django_db
def test_a_url_that_the_database_cannot_take_is_no_failure(admin, browse):
    for rest in (f"externaljob/{2**63}/change/", "node/?state__exact=%00"):
        with transaction.atomic():
            assert browse(admin).get(f"/admin/scheduler/{rest}").status_code < 500
