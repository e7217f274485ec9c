"""What keeps a node's disk from filling, and what happens when it fills all the same."""

import os
import time
from collections import defaultdict
from pathlib import Path

import pytest

from shunter.errors import ShunterError
from shunter.node import disk, job_folder, output
from shunter.node.retention import DAY_S, Retention


@pytest.fixture
def free(monkeypatch):
    """Free bytes by folder."""
    free = defaultdict(lambda: 1 << 40)
    for module in (disk, output):
        monkeypatch.setattr(module, "free_bytes", free.__getitem__)
    return free


def kept(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize(
    ("max_bytes", "space", "is_whole"),
    [(0, 10_000, True), (10_000, 10_000, True), (5000, 10_000, False), (0, 5000, False)],
)
def test_output_is_kept_whole_within_its_limit_and_the_free_disk_space(
    tmp_path, free, max_bytes, space, is_whole
):
    free[tmp_path], writer = (
        space,
        output.OutputWriter(tmp_path, min_bytes=1000, max_bytes=max_bytes),
    )
    for n in range(1000):
        writer.write(b"%9d\n" % n)
    assert (writer.loss_notice == "", output.size(tmp_path)) == (is_whole, 10_000)
    assert kept(tmp_path) == 10_000 if is_whole else kept(tmp_path) <= 1500
    assert output.read(tmp_path, 490, 10) == (490, b"%9d\n" % 49)
    assert output.read(tmp_path, 9500, 10) == (9500, b"%9d\n" % 950)
    offset, line = output.read(tmp_path, 500, 10)
    assert (int(line) * 10, offset == 500) == (offset, is_whole)


def test_output_is_buffered_in_memory_while_the_disk_is_full(tmp_path, free, monkeypatch):
    writer = output.OutputWriter(tmp_path, min_bytes=1000, max_bytes=0)
    with Path("/dev/full").open("wb", buffering=0) as full:
        file, writer.file, free[tmp_path] = writer.file, full, 0
        writer.write(b"meanwhile")
        monkeypatch.setattr(output.time, "sleep", lambda _: setattr(writer, "file", file))
        writer.finish()
    assert ((tmp_path / "output").read_text(), writer.loss_notice) == ("meanwhile", "")


def test_the_reserve_is_given_up_on_a_full_disk_and_jobs_wait_until_it_is_back(
    tmp_path, free, monkeypatch
):
    reserve = disk.DiskReserve(tmp_path)

    def with_free(size):
        free[tmp_path] = size
        return "is full" in reserve.update(), kept(tmp_path)

    assert with_free(1 << 30) == with_free(disk.MIN_FREE_BYTES) == (False, disk.RESERVE_BYTES)
    assert with_free(0) == (True, disk.RESERVE_BYTES)
    monkeypatch.setattr(disk, "RELEASE_AFTER_S", 0)
    assert with_free(0) == with_free(disk.RESERVE_BYTES) == (True, 0)
    assert with_free(2 * disk.RESERVE_BYTES) == (False, disk.RESERVE_BYTES)


def test_a_node_with_no_space_for_scripts_takes_no_job(tmp_path, free):
    free[job_folder.PARENT] = 0
    assert disk.DiskReserve(tmp_path).update() == "its /tmp is full"


@pytest.mark.parametrize(("days", "left"), [("", {29}), ("1", set()), ("0", {29, 31})])
def test_only_ended_records_past_their_retention_are_deleted(tmp_path, monkeypatch, days, left):
    for name, age_days in (("done/29", 29), ("done/31", 31), ("active/99", 99)):
        (record := tmp_path / name).mkdir(parents=True)
        (record / "output").touch()
        os.utime(record, (time.time() - age_days * DAY_S,) * 2)
    monkeypatch.setenv("SHUNTER_NODE_KEEP_DAYS", days)
    Retention.from_environment().prune(tmp_path)
    assert {int(record.name) for record in tmp_path.glob("*/*")} == {*left, 99}


@pytest.mark.parametrize("name", ["SHUNTER_NODE_KEEP_DAYS", "SHUNTER_NODE_OUTPUT_MB"])
def test_a_malformed_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "-1")
    with pytest.raises(ShunterError, match=name):
        Retention.from_environment()
