import hashlib
import os
import threading
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.admin import site
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from bytewindows import Corpus, Loader
from core.services.runs import RunFailed
from datasets import child, stamps, tasks
from datasets.models import Dataset, Survey
from datasets.probes import speed
from datasets.probes.shards import FileStamp
from scheduler.services import cycles
from tests.datasets.conftest import NOISE
from tests.scheduler.builders import FakeNode, fresh, submit, worker_pool
from tests.support.api import Api
from tests.support.waiting import until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("file")]

SHAKESPEARE = Path(__file__).parents[3] / "shared" / "public" / "tinyshakespeare.txt"


def survey():
    for run in Survey.objects.filter(state="queued"):
        tasks.survey(run.pk)


def register(api, path, **fields):
    response = api.post("datasets/", {"name": "d", "path": str(path)} | fields)
    assert response.status_code == 201, response.text
    survey()
    return api.get("datasets/d/").json()


def run(api, kind, **fields):
    response = api.post(f"dataset-{kind}s/", {"dataset": "d"} | fields)
    assert (response.status_code, response.json().get("state")) == (202, "queued"), response.text
    getattr(tasks, kind)(response.json()["id"])
    return api.get(f"dataset-{kind}s/{response.json()['id']}/").json()


def state(api):
    return api.get("datasets/d/").json()["state"]


def test_a_survey_records_the_hash_and_each_splits_bytes_in_file_order(api, file):
    file.write_bytes(data := b"z" * 2**20 + b"ab" * 2**19 + bytes(range(256)) * 2**13)
    dataset = register(api, file, splits=(shares := {"zzz": 0.25, "b": 0.25, "aa": 0.5}))
    assert list(dataset["splits"].items()) == list(shares.items())
    assert (dataset["sha256"], dataset["state"]) == (hashlib.sha256(data).hexdigest(), "unchecked")
    assert [(s["name"], s["entropy_bits"], s["histogram"][97]) for s in dataset["layout"]] == [
        *(("zzz", 0, 0), ("b", 1, 2**19), ("aa", 8, 2**13))
    ]


@pytest.mark.skipif(not SHAKESPEARE.exists(), reason="the public files are not beside the checkout")
def test_tiny_shakespeare_gives_its_stated_facts_and_passes(api, settings):
    settings.SHUNTER_DATASET_ROOTS = [str(SHAKESPEARE.parent)]
    dataset, whole = register(api, SHAKESPEARE), Dataset.objects.get().contents["whole"]
    assert (dataset["size"], whole["distinct"]) == (1_115_394, 65)
    assert round(dataset["entropy_bits"], 3) == 4.779
    assert run(api, "check", seq_len=128)["result"]["passed"]


def test_only_regular_files_inside_the_roots_are_taken(api, file, home, settings):
    root, secret = file.parent, home / "secret"
    secret.write_bytes(NOISE)
    (root / "link").symlink_to(secret)
    (root / "loop").symlink_to(root / "loop")
    (root / "empty").touch()
    os.mkfifo(root / "fifo")

    def refusal(path):
        return api.post("datasets/", {"name": "d", "path": str(path)}).json()["path"][0]

    for outside in (
        secret,
        root / "loop/../link",
        root / "link",
        f"{root}/../{home.name}/secret",
        f"{root}x/a",
        "/none",
    ):
        assert "must lie, links followed, inside" in refusal(outside)
    for name, cause in (
        ("fifo", "regular"),
        ("empty", "empty"),
        ("no", "No such"),
    ):
        assert cause in refusal(root / name)
    assert "starts with /" in refusal("corpus")
    settings.SHUNTER_DATASET_ROOTS = ["/"]
    assert "own data folder" in refusal(secret)
    settings.SHUNTER_DATASET_ROOTS = []
    assert "SHUNTER_DATASET_ROOTS" in refusal(file)


@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        ("enwik8", "exactly 100,000,000 bytes, and this file has 20,000"),
        ("text8", "shares in file order"),
        ({"a": 0.5, "b": 0.4}, "not to 0.9"),
        ({"a": 1, "b": 0}, "above 0"),
        ({"a": "1"}, "must be a number"),
        ({"<a>": 1}, "cannot be a split's name"),
        ({"a": 0.99999, "b": 0.00001}, "too few to give b a window"),
    ],
)
def test_bad_splits_are_refused(api, file, splits, cause):
    response = api.post("datasets/", {"name": "d", "path": str(file), "splits": splits})
    assert cause in response.json()["splits"][0]


def test_an_upload_is_stored_and_is_deleted_with_its_dataset(api, outsider, home):
    def upload(splits):
        body = {"name": "d", "file": SimpleUploadedFile("../x", NOISE), "splits": splits}
        return api.post("datasets/", body, format="multipart")

    assert upload("enwik8").status_code == 400
    stored = Path(upload('{"b": 0.5, "a": 0.5}').json()["path"])
    assert (stored.read_bytes(), list((home / "datasets").iterdir())) == (NOISE, [stored])
    assert "name" in upload("{}").json()
    assert Api(outsider).delete("datasets/d/").status_code == 403
    assert (api.delete("datasets/d/").status_code, stored.exists()) == (204, False)


def test_the_latest_check_by_a_manager_decides(api, file, outsider):
    register(api, file)
    assert Api(outsider).post("dataset-checks/", {"dataset": "d"}).status_code == 403
    assert (
        "val has 1,000 bytes" in api.post("dataset-checks/", {"dataset": "d", "seq_len": 1000}).text
    )
    assert run(api, "check", seq_len=64)["result"]["overlap"] == {"val": 0, "test": 0}
    assert state(api) == "passed"
    short = run(api, "check", seq_len=1)
    assert (short["state"], short["result"]["passed"], state(api)) == ("done", False, "failing")


def test_an_earlier_check_that_finishes_late_does_not_decide(api, file):
    register(api, file)
    earlier = api.post("dataset-checks/", {"dataset": "d", "seq_len": 64}).json()
    run(api, "check", seq_len=1)
    tasks.check(earlier["id"])
    assert state(api) == "failing"


def test_a_survey_that_failed_is_tried_again_and_another_file_is_read_once(api, file):
    register(api, file)
    overwrite(file)
    for state_then, surveys in (("failed", 2), ("queued", 3), ("queued", 3)):
        tasks.watch()
        Survey.objects.filter(state="queued").update(state=state_then, heard_at="2020-01-01T00:00Z")
        survey()
        assert Survey.objects.count() == surveys


def overwrite(file):
    times = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"x")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.parametrize("damage", [overwrite, lambda file: os.truncate(file, 15_000), Path.unlink])
def test_a_changed_file_shows_and_its_jobs_wait_and_block_nobody(api, file, admin, owner, damage):
    farm = worker_pool(admin, "farm")
    node = FakeNode(farm, "n1")
    register(api, file)
    job = submit(farm, owner, dataset="d", priority=9, cpus=2)
    assert (job.reason.code, "unchecked" in job.reason.message) == ("dataset", True)
    run(api, "check", seq_len=64)

    damage(file)
    assert submit(farm, owner).is_running
    assert "its dataset d has changed: its file" in fresh(job).reason.message
    tasks.watch()
    survey()
    assert state(api) == "changed"
    assert run(api, "check", seq_len=64)["result"]["checks"][0]["code"] == "unchanged"
    assert api.get("datasets/d/batch/").status_code == 409
    assert api.post("dataset-benchmarks/", {"dataset": "d"}).status_code == 409
    assert [order["spec"]["job"] for order in node.sync()] == [job.pk + 1]


def test_a_touched_file_is_cleared_by_its_hash_and_a_new_one_by_its_owner(api, file, outsider):
    register(api, file)
    run(api, "check", seq_len=64)
    file.touch()
    assert state(api) == "changed"
    for _ in range(2):
        tasks.watch()
        survey()
    assert (state(api), Survey.objects.count()) == ("passed", 2)

    file.write_bytes(NOISE * 2)
    assert Api(outsider).post("datasets/d/accept/").status_code == 403
    accepted = api.post("datasets/d/accept/").json()
    assert (accepted["state"], accepted["layout"][0]["length"]) == ("unchecked", 36_000)


def test_a_job_gets_its_datasets_path_once_that_has_passed(api, file, admin):
    farm = worker_pool(admin, "farm")
    node, body = FakeNode(farm, "n1"), {"pool": "farm", "command": "true", "dataset": "d"}
    assert "no dataset called 'd'" in api.post("jobs/", body).json()["dataset"][0]
    register(api, file)
    job, other = api.post("jobs/", [body, body | {"held": True}]).json()
    assert (job["dataset"], job["reason"]["scheduler"]) == ("d", "DatasetScheduler")
    run(api, "check", seq_len=64)
    cycles.run(farm.pk)
    environment = node.sync()[0]["spec"]["env"]
    assert environment["SHUNTER_DATASET"] == str(file)
    assert '"val": [18000, 1000]' in environment["SHUNTER_DATASET_SPLITS"]

    api.delete("datasets/d/")
    assert node.sync()[0]["spec"]["refusal"] == "its dataset d was withdrawn"
    assert (
        "has been deleted" in api.post(f"jobs/{other['id']}/release/").json()["reason"]["message"]
    )
    assert api.patch(f"jobs/{other['id']}/", {"dataset": None}).json()["dataset"] is None


def test_a_file_cut_short_under_a_benchmark_kills_only_the_child(file):
    sweep = {"split": {"offset": 0, "length": len(NOISE)}, "batch_sizes": [4]}
    with pytest.raises(RunFailed, match="cut short"):
        child.probe(
            "sweep",
            lambda share: share and os.truncate(file, 1),
            shards=[["corpus", str(file), 0, *FileStamp.of(file.stat())]],
            token_type="uint8",
            seq_lens=list(range(1, 60)),
            **sweep,
        )


def test_a_file_cut_short_between_two_points_of_a_sweep_is_named_as_such(file):
    with Corpus(file) as corpus:
        split = corpus.split(0, len(NOISE), 8)
        os.truncate(file, 1)
        with pytest.raises(EOFError, match="cut short"):
            speed.with_slicing(split, 4)


def test_a_file_system_that_hangs_is_waited_for_once(file, monkeypatch):
    released, calls, stat = threading.Event(), [], Path.stat
    with monkeypatch.context() as patch:
        patch.setattr(stamps, "TIMEOUT_S", 0.05)
        patch.setattr(Path, "stat", lambda path: calls.append(released.wait()) or stat(path))
        answers = {stamps.current(stamps.Location(str(file))) for _ in range(3)}
    released.set()
    assert answers == {"its file system does not answer"}
    assert until(lambda: isinstance(stamps.current(stamps.Location(str(file))), dict))
    assert len(calls) == 1


def test_a_benchmark_sweeps_and_every_page_shows_its_result(api, file, admin, browse):
    file.write_bytes(NOISE[:19_500] + b"<b>" * 100 + NOISE[:200])
    register(api, file)
    assert "needs more" in api.post("dataset-benchmarks/", {"dataset": "d", "seq_len": 20_000}).text
    benchmark = run(api, "benchmark", seq_len=[64, 16], batch_size=4)
    points = benchmark["result"]["points"]
    assert [(point["seq_len"], point["batch_size"]) for point in points] == [(16, 4), (64, 4)]
    for point in points:
        assert point["bytes_per_s"] == pytest.approx(point["windows_per_s"] * point["seq_len"])
        assert point["lowest_bytes_per_s"] <= point["bytes_per_s"] <= point["highest_bytes_per_s"]
    check, browser = run(api, "check", seq_len=64), browse(admin)

    assert (
        "times the usual slicing loop"
        in browser.get(f"/dataset-benchmarks/{benchmark['id']}/").text
    )
    assert (
        "at offset 19,800 in test and 0 in train"
        in browser.get(f"/dataset-checks/{check['id']}/").text
    )
    assert "64 \\u00d7 4" in browser.get("/datasets/d/").text
    assert "is failing" in browser.get("/datasets/").text
    viewed = browser.get("/datasets/d/batch/?split=test&seq_len=999&batch_size=1").text
    assert ("&lt;b&gt;&lt;b&gt;" in viewed, "3c 62 3e" in viewed, "<b><b>" in viewed) == (
        True,
        True,
        False,
    )
    for model in filter(site.is_registered, apps.get_app_config("datasets").get_models()):
        name, row = f"admin:datasets_{model._meta.model_name}", model.objects.first()
        for url in (
            reverse(f"{name}_changelist") + "?q=d",
            reverse(f"{name}_change", args=[row.pk]),
        ):
            assert browser.get(url).status_code == 200, url


def test_the_batch_that_is_shown_is_the_loaders(api, file):
    register(api, file)
    arguments = {"seed": 2**63, "epoch": 2, "rank": 1, "world_size": 3, "start": 5, "batch_size": 4}
    shown = api.get(
        "datasets/d/batch/", arguments | {"split": "val", "seq_len": 9, "step": 7}
    ).json()
    loader = Loader(Corpus(file).split(18_000, 1000, 9), dtype="uint8", **arguments)
    windows = [
        bytes([*inputs, targets[-1]]) for inputs, targets in zip(*loader.batch(7), strict=True)
    ]
    assert ([row["hex"] for row in shown["rows"]], shown["steps"]) == (
        [w.hex() for w in windows],
        82,
    )
    for wrong, cause in (("step=99999", "no step"), ("rank=1", "at most 0"), ("sead=4", "no such")):
        assert cause in api.get(f"datasets/d/batch/?{wrong}").text
