import gzip
import io
import random
import tarfile
from contextlib import suppress

import pytest

from shunter.cli.storage import archive
from shunter.errors import ShunterError


@pytest.fixture
def rows(tmp_path):
    (file := tmp_path / "rows").write_bytes(random.Random(0).randbytes(100_000))
    return file


def packed(rows, *more_names, fails=False):
    output = io.BytesIO()
    with suppress(InterruptedError), archive.writing(output) as backup:
        for name in ("shunter.sqlite3", *more_names):
            backup.add(name, rows)
        if fails:
            raise InterruptedError
    return output.getvalue()


def flipped(data):
    return data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]


def other_tar(rows):
    output = io.BytesIO()
    with tarfile.open(None, "w:gz", output) as tar:
        tar.add(rows, "shunter.sqlite3")
    return output.getvalue()


def later(rows):
    return gzip.compress(gzip.decompress(packed(rows)).replace(b'"format": 1', b'"format": 2'))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rows: b"", "is not a backup"),
        (lambda rows: rows.read_bytes(), "is not a backup"),
        (other_tar, "is not a backup"),
        (lambda rows: packed(rows)[:60_000], "damaged or cut short"),
        (lambda rows: packed(rows)[:-4], "damaged or cut short"),
        (lambda rows: flipped(packed(rows)), "damaged or cut short"),
        (lambda rows: packed(rows, fails=True), "did not finish"),
        (lambda rows: packed(rows, "datasets/../../rows"), "which no backup does"),
        (later, "later release"),
    ],
)
def test_a_file_that_is_no_whole_backup_is_refused_by_its_cause(rows, tmp_path, make, cause):
    (folder := tmp_path / "unpacked").mkdir()
    with pytest.raises(ShunterError, match=cause):
        archive.unpack(io.BytesIO(make(rows)), "FILE", folder)
