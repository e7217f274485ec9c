"""Datasets of tokens and of many files: in the API, on pages and by the command."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from bytewindows import Corpus, Loader, job_split
from datasets import stamps, tasks
from datasets.models import Dataset, Survey
from datasets.probes import survey as surveying
from shunter.cli import app
from tests.datasets.test_app import SHAKESPEARE, register, run, state, survey
from tests.datasets.test_tokens import llmc_shard

pytestmark = pytest.mark.django_db(transaction=True)
VOCAB = 50_257


def tokens(count, seed, dtype="<u2", vocab=VOCAB):
    return np.random.default_rng(seed).integers(vocab, size=count).astype(dtype)


@pytest.fixture
def folder(file):
    """As nanoGPT's script leaves one, but with three files to train on."""
    (folder := file.parent / "web").mkdir()
    for seed, name in enumerate(("train_0", "train_1", "train_2", "val")):
        tokens(5001, seed).tofile(folder / f"{name}.bin")
    (folder / "input.txt").write_text("Some words. " * 9000)
    (folder / "train.py").write_text("pass")
    return folder


@pytest.fixture
def web(api, folder):
    return register(api, folder, token_type="uint16", vocab_size=VOCAB)


def patch(path, at, new):
    with path.open("r+b") as opened:
        os.pwrite(opened.fileno(), np.asarray(new, "<u2").tobytes(), 2 * at)


def faults(check):
    return {f["code"]: f["evidence"] for f in check["result"]["checks"] if not f["passed"]}


def refusal(api, path, **fields):
    response = api.post("datasets/", {"name": "d", "path": str(path), **fields})
    assert response.status_code == 400, response.text
    return response.text


def test_a_folder_is_split_by_its_files_names_and_counts_tokens(api, web, folder):
    assert web["splits"] == {"train": "*train*.bin", "val": "*val*.bin"}
    assert [(s["offset"], s["length"]) for s in web["layout"]] == [(0, 15_003), (15_003, 5001)]
    assert (web["size"], web["size_bytes"], web["shards"], web["warnings"]) == (
        20_004,
        40_008,
        4,
        [],
    )
    val = tokens(5001, 3)
    assert web["layout"][1]["distinct"] == len(set(val))
    assert web["layout"][1]["histogram"][0] == (val < web["bin_width"]).sum() > 0
    sha256 = hashlib.sha256((folder / "val.bin").read_bytes()).hexdigest()
    last = api.get("datasets/d/shards/").json()["results"][-1]
    assert last == {"name": "val.bin", "offset": 15_003, "length": 5001, "sha256": sha256}
    assert (faults(run(api, "check", seq_len=64)), state(api)) == ({}, "passed")


def test_shares_fall_between_tokens_and_a_wrong_type_draws_a_warning(api, folder, browse, owner):
    as_bytes = register(api, folder / "val.bin")
    assert as_bytes["warnings"] == [
        "The file looks like uint16 tokens, but is read as uint8. Check its token type."
    ]
    check = run(api, "check", seq_len=16)
    for url in ("/datasets/d/", f"/dataset-checks/{check['id']}/"):
        assert "looks like uint16 tokens" in browse(owner).get(url).text
    api.delete("datasets/d/")
    found = register(api, folder / "train_*.bin", token_type="uint16")
    assert [split["offset"] for split in found["layout"]] == [0, 13_502, 14_252]


@pytest.mark.parametrize(
    ("content", "declared", "suspected"),
    [
        (tokens(9000, 0, vocab=65).tobytes(), "uint8", "uint16"),
        (tokens(9000, 0, "<u4", 128_256).tobytes(), "uint8", "uint32"),
        (tokens(9000, 0, "<u4", 65).tobytes(), "uint16", "uint32"),
        (tokens(9000, 0).tobytes(), "uint16", None),
        (tokens(9000, 0, "u1", 256).tobytes(), "uint8", None),
        (bytes(range(256)) * 40, "uint8", None),
        (
            SHAKESPEARE.read_bytes()[:40_000] if SHAKESPEARE.exists() else b"To be. " * 900,
            "uint8",
            None,
        ),
        ("\u5217\u8f66 \u00e9t\u00e9 ".encode() * 999 + b" ", "uint8", None),
    ],
    ids=range(8),
)
def test_only_wider_tokens_are_suspected(api, file, content, declared, suspected):
    file.write_bytes(content)
    warnings = register(api, file, token_type=declared)["warnings"]
    assert [each.split()[4] for each in warnings] == [suspected] * bool(suspected)


def test_headers_give_the_token_type_and_a_contradiction_is_refused(api, folder):
    for seed, name in enumerate(("a.llmc", "b.llmc")):
        (folder / name).write_bytes(llmc_shard(tokens(3000, seed)))
    assert "of uint16 tokens, not of uint32" in refusal(api, folder / "*.llmc", token_type="uint32")
    assert "has no header" in refusal(api, folder / "[av]*")
    found = register(api, folder / "*.llmc")
    assert (found["token_type"], found["header"], found["size"]) == ("uint16", None, 6000)
    assert run(api, "check", seq_len=64)["result"]["passed"]
    api.delete("datasets/d/")
    [warning] = register(api, folder / "*.llmc", token_type="uint16", header=0)["warnings"]
    assert "its header is read as data" in warning


def test_what_cannot_be_a_dataset_is_named(api, folder, home):
    shares = {"splits": {"all": 1}}
    assert f"several kinds: .bin, .py and .txt. Give a pattern such as {folder}/*.bin" in refusal(
        api, folder, **shares
    )
    assert "no file in, or like" in refusal(api, folder / "*.npy")
    assert "Only the last part" in refusal(api, folder.parent / "*" / "val.bin")
    assert "no whole number of uint32 tokens" in refusal(api, folder, token_type="uint32")
    assert "have only 256 ids" in refusal(api, folder, vocab_size=VOCAB)
    assert "No file's name matches 'x'" in refusal(api, folder, splits={"train": "x"})
    assert "in both a and b" in refusal(api, folder, splits={"a": "*.bin", "b": "val.bin"})
    assert "must be a number" in refusal(api, folder, splits={"a": "val.bin", "b": 0.5})
    some = {"splits": {"train": "train_0.bin", "val": "val.bin"}, "token_type": "uint16"}
    assert register(api, folder, **some)["warnings"] == [
        "No split has train_1.bin and train_2.bin."
    ]
    api.delete("datasets/d/")
    (home / "secret").write_bytes(b"secret")
    (folder / "train_9.bin").symlink_to(home / "secret")
    assert "must lie, links followed, inside" in refusal(api, folder)


def test_an_id_beyond_the_vocabulary_fails_with_its_place(api, folder):
    patch(folder / "train_2.bin", 4321, [VOCAB, 65_535])
    register(api, folder, token_type="uint16", vocab_size=VOCAB)
    assert faults(run(api, "check", seq_len=64)) == {
        "vocabulary": "2 of 15,003 ids lie beyond the vocabulary, "
        "first 50,257, at token 4,321 of train_2.bin"
    }


def test_overlap_names_both_shards_also_between_later_splits(api, folder, browse, owner):
    tokens(5001, 9).tofile(folder / "test.bin")
    patch(folder / "val.bin", 100, tokens(5001, 1)[2000:2400])
    patch(folder / "test.bin", 7, tokens(5001, 3)[3000:3300])
    register(api, folder, token_type="uint16")
    check = run(api, "check", seq_len=64)
    assert {(e["split"], e["first_split"]): e["share"] for e in check["result"]["overlaps"]} == {
        ("val", "train"): 336 / 4937,
        ("test", "train"): 0,
        ("test", "val"): 236 / 4937,
    }
    page = browse(owner).get(f"/dataset-checks/{check['id']}/").text
    assert (
        "400 tokens, at token 100 of val.bin in val and token 2,000 of train_1.bin in train" in page
    )
    assert "300 tokens, at token 7 of test.bin in test and token 3,000 of val.bin in val" in page


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("Train.bin eval.bin", {"train": "*Train*.bin", "val": "*eval*.bin"}),
        ("train.bin test.bin latest.bin", {"train": "*train*.bin", "test": "test*.bin"}),
        (
            "pretrain_train.bin pretrain_val.bin",
            {"train": "pretrain_train*.bin", "val": "*val*.bin"},
        ),
        (
            "train.bin dev.bin val.bin",
            ["It is not clear which files are in val. Say so for each split."],
        ),
    ],
)
def test_default_splits_take_just_the_files_that_are_named_after_them(api, file, names, found):
    for name in names.split():
        (file.parent / name).write_bytes(b"text")
    assert (
        api.post("datasets/", {"name": "d", "path": f"{file.parent}/*.bin"}).json()["splits"]
        == found
    )


def test_shares_that_mix_named_splits_are_warned_of_and_a_file_counts_once(api, folder):
    [warning] = register(api, folder / "*.bin", token_type="uint16", splits={"all": 1})["warnings"]
    assert "these shares mix them" in warning
    api.delete("datasets/d/")
    (folder / "train_latest.bin").symlink_to("train_2.bin")
    assert "train_2.bin is given twice" in refusal(api, folder)


def test_a_check_reads_no_file_but_the_one_that_a_link_was_registered_with(api, folder, home):
    (links := folder.parent / "links").mkdir()
    (links / "a.bin").symlink_to(folder / "val.bin")
    register(api, links)
    (home / "val.bin").write_bytes(b"secret" * 1667)
    (links / "a.bin").unlink()
    (links / "a.bin").symlink_to(folder.rename(folder.parent / "moved") / "val.bin")
    folder.symlink_to(home)
    check = run(api, "check", seq_len=64)
    assert (check["result"], "a.bin has changed" in check["error"]) == (None, True)


def test_an_upload_that_a_restore_has_moved_is_still_one_file(api, file):
    api.post("datasets/", {"name": "d", "file": file.open("rb")}, format="multipart")
    survey()
    moved = shutil.move(Dataset.objects.get().path, file.parent)
    Dataset.objects.update(path=moved)
    assert (hashed(), state(api)) == ([Path(moved).name], "unchecked")


def hashed():
    tasks.watch()
    survey()
    return Survey.objects.first().result["hashed"]


def test_only_a_shard_that_has_changed_is_hashed_again(api, web, folder):
    run(api, "check", seq_len=64)
    (folder / "input.txt").unlink()
    assert state(api) == "passed"
    (folder / "train_1.bin").touch()
    assert (state(api), hashed(), state(api)) == ("changed", ["train_1.bin"], "passed")

    patch(folder / "train_2.bin", 0, [1, 2, 3])
    assert hashed() == ["train_2.bin"]
    assert "its shard train_2.bin has been written to" in api.get("datasets/d/").json()["problem"]
    api.post("datasets/d/accept/")
    assert hashed() == ["train_2.bin"]
    assert api.get("datasets/d/").json()["sha256"] != web["sha256"]

    tokens(99, 9).tofile(folder / "train_3.bin")
    assert "it has 1 new file" in api.get("datasets/d/").json()["problem"]
    assert (api.post("datasets/d/accept/").json()["shards"], hashed()) == (5, ["train_3.bin"])
    (folder / "train_0.bin").unlink()
    assert "train_0.bin is gone" in api.get("datasets/d/").json()["problem"]


def test_a_large_split_is_sampled_and_says_so(api, web, monkeypatch):
    monkeypatch.setattr(surveying, "MAX_COUNTED", 6000)
    dataset = Dataset.objects.get()
    found = surveying.survey(dataset.files, dataset.layout, lambda _: None)["contents"]
    counted = [sum(each["histogram"]) for each in found["splits"].values()]
    assert (web["sampled"], found["sampled"], counted) == (False, True, [5001, 5001])


def test_a_folder_that_is_slow_to_look_through_is_not_read_for_each_cycle(web, monkeypatch):
    reads, read = [], stamps.read
    monkeypatch.setattr(stamps, "read", lambda at: reads.append(time.sleep(0.2)) or read(at))
    monkeypatch.setattr(stamps, "REUSE_FACTOR", 1000)
    assert ({Dataset.objects.get().describe_change() for _ in range(3)}, len(reads)) == ({""}, 1)


def test_the_viewer_a_job_and_a_benchmark_all_have_the_loaders_tokens(
    api, web, folder, browse, owner, monkeypatch
):
    for name, value in Dataset.objects.get().job_variables().items():
        monkeypatch.setenv(name, value)
    loader = Loader(job_split("train", 9, stride=9), 8, seed=5)
    query = "split=train&seq_len=9&stride=9&seed=5&step=3"
    rows = api.get(f"datasets/d/batch/?{query}").json()["rows"]
    assert [row["tokens"] for row in rows] == loader.windows(3).tolist()
    for row in rows:
        own = Corpus(folder / row["shard"], "uint16").split(row["shard_offset"], 10, 9)
        assert Loader(own, 1, seed=0).windows(0).tolist() == [row["tokens"]]
    page = browse(owner).get(f"/datasets/d/batch/?{query}").text
    assert f"{rows[0]['tokens'][-2]} <u>{rows[0]['tokens'][-1]}</u>" in page

    benchmark = run(api, "benchmark", seq_len=16, batch_size=4)
    [point] = benchmark["result"]["points"]
    assert point["bytes_per_s"] == pytest.approx(2 * point["tokens_per_s"])
    assert "tok/s" in browse(owner).get(f"/dataset-benchmarks/{benchmark['id']}/").text
    tokens(4001, 9).tofile(folder / "train_2.bin"), tokens(6001, 9).tofile(folder / "val.bin")
    with pytest.raises(ValueError, match="have changed since"):
        job_split("train", 9)


def test_the_command_needs_no_server_and_exits_by_its_verdict(folder, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def check(*words, status):
        done = CliRunner().invoke(app, ["dataset", "check", *map(str, words), "--seq-len=64"])
        assert done.exit_code == status, done.output
        return " ".join(done.output.replace("\u2502", "").split())

    wide, files = "--token-type=uint16", sorted(folder.glob("*.bin"), reverse=True)
    assert "in 4 files: train 15,003, val 5,001. All 13 checks passed" in check(
        folder, wide, status=0
    )
    assert "warning: train_2.bin looks like uint16" in check(*files, status=0)
    assert "at token 0 of train_0.bin [vocabulary]" in check(
        folder, wide, "--vocab-size=9", status=1
    )
    assert "no whole number of uint32" in check(folder, "--token-type=uint32", status=1)
    patch(folder / "val.bin", 100, tokens(5001, 1)[2000:2400])
    assert "400 in a row at token 100 of val.bin (val)" in check(folder, wide, status=1)
    assert json.loads(check(folder, wide, "--json", "--max-overlap=0.5", status=0))["passed"]
    assert "No such file" in check(folder / "none", status=2)
    assert "given twice" in check(*files, files[0], status=2)
    assert "must add up to 1" in check(*files, "--splits=a=0.5", status=2)
