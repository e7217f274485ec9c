"""The four readers of text files agree on which encodings they take and which they refuse."""

import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiling.series import exports
from scheduler.engine import swf
from shunter.cli.jobs import scripts
from shunter.errors import BadInput
from topology.fabric import files


class Refused(Exception):
    pass


def read_trace(content, _):
    return swf.read(content).jobs


def read_samples_file(content, _):
    return list(exports.numbered_lines(io.BytesIO(content)))


def read_samples_body(content, _):
    return exports.decode(content)


def read_script(content, folder):
    (file := folder / "job.sh").write_bytes(content)
    return scripts.of([str(file)]).text


def read_topology(content, _):
    document = files.read(files.decode(content))
    if not document.topologies:
        raise Refused(" ".join(finding.message for finding in document.findings))
    return document.topologies


SAMPLE = "Task,job=1,step=0,task=0,host=né𝄞 RSS=7i 1\n"
readers = pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_trace, "; Café 𝄞\n; MaxProcs: 4\n1 0 0 5 1 -1 -1 1 9" + " -1" * 9 + "\n"),
        (read_samples_file, SAMPLE),
        (read_samples_body, SAMPLE),
        (read_script, "echo café 𝄞\n"),
        (read_topology, "SwitchName=café𝄞 Nodes=n[1-4]\n"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
REFUSALS = (swf.BadTrace, exports.Unreadable, BadInput, Refused)


@readers
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_with_a_byte_order_mark_reads_as_plain_utf8_does(read, text, encoding, tmp_path):
    assert read(f"\ufeff{text}".encode(encoding), tmp_path) == read(text.encode(), tmp_path)


@readers
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_another_wide_encoding_is_refused_with_the_cause(read, text, encoding, tmp_path):
    with pytest.raises(REFUSALS, match=r"NUL|not UTF-8"):
        read(text.encode(encoding), tmp_path)


@pytest.mark.parametrize("read", [read_trace, read_script, read_topology])
def test_a_binary_file_is_refused_with_the_cause(read, tmp_path):
    with pytest.raises(REFUSALS, match=r"NUL|not UTF-8"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0\r" + random.Random(0).randbytes(2000), tmp_path)


@pytest.mark.parametrize(
    "content", [b"\xef\xbb\xbf#\n\xe9cho\n", "#\necho".encode("utf-16")[:-1]], ids=["8", "16"]
)
def test_a_script_with_a_bad_byte_is_refused_by_its_line_and_never_patched(content, tmp_path):
    with pytest.raises(BadInput, match=r"job\.sh:2: "):
        read_script(content, tmp_path)


@given(
    st.text("aé𝄞\r\n\x0c\u2028"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 7),
)
def test_a_streamed_file_has_the_lines_that_open_gives_at_any_chunk_size(text, encoding, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports, "CHUNK_BYTES", size)
        found = read_samples_file(text.encode(encoding), None)
    assert found == list(enumerate(io.StringIO(text, newline=None), start=1))
