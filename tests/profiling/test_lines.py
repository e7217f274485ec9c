import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiling.series import exports, sluid
from profiling.series.schema import Series
from tests.profiling.builders import CAPTURES, T, line, parse


def single_series(text, **options):
    parsed = parse(text, **options)
    assert parsed.faults == []
    [(series, points)] = parsed.batch.items()
    return series, points


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        *((tag, "batch") for tag in ("-5", "4294967291", "batch")),
        *((tag, "extern") for tag in ("-4", "4294967292")),
        *((tag, "interactive") for tag in ("-6", "4294967290")),
        ("0", "0"),
    ],
)
def test_slurms_special_step_numbers_become_names(tag, name):
    assert single_series(line(step=tag))[0].step == name


def test_per_field_lines_become_one_grouped_sample_with_the_grouped_types():
    tags = "job=2,step=0,task=0,host=n1"
    series, points = single_series(f"RSS,{tags} value=5 {T}\nCPUTime,{tags} value=2 {T}")
    assert series == Series("task", "c", 2, "0", "n1", "0")
    assert repr(points[T]) == "{'RSS': 5, 'CPUTime': 2.0}"


@pytest.mark.parametrize(
    ("start", "measurement"),
    [
        ("ReadMB,task=3", "task"),
        ("ReadMB,task=Filesystem", "filesystem"),
        ("ReadMB", "filesystem"),
        ("PacketsIn,task=Network", "network"),
        ("GPU0Power", "energy"),
    ],
)
def test_a_per_field_line_goes_to_the_right_measurement(start, measurement):
    assert single_series(f"{start},job=1,step=0 value=1 {T}")[0].measurement == measurement


@pytest.mark.parametrize(
    "junk",
    [
        "GPUMemMB=18446744073709551615i,GPUUtilization=2.05469505e-81",
        "GPUMemMB=94189642726080i,GPUUtilization=0",
        "GPUMemMB=0i,GPUUtilization=0.000476792279",
        "GPUMemMB=0i,GPUUtilization=2.12365752e+228",
        "GPUMemMB=7i,GPUUtilization=-nan",
        "GPUMemMB=-1i,GPUUtilization=50",
    ],
)
def test_invalid_gpu_fields_are_dropped_and_the_others_kept(junk):
    assert single_series(line(f"CPUTime=1,{junk},RSS=2i"))[1] == {T: {"CPUTime": 1, "RSS": 2}}


def test_valid_gpu_values_are_kept():
    assert len(single_series(line("GPUMemMB=655360i,GPUUtilization=790.5"))[1][T]) == 2


def test_escapes_are_decoded_the_cluster_tag_wins_and_time_defaults_to_now():
    series, points = single_series(r"task,job=1,step=0,cluster=x,user=a\ b\,c\=d\e RSS=1i")
    assert (series.cluster, series.user, list(points)) == ("x", r"a b,c=d\e", [T])


@pytest.mark.parametrize(("precision", "zeros"), [("ms", 3), ("u", 6), ("ns", 9), ("n", 9)])
def test_precision_is_given_or_inferred_from_magnitude(precision, zeros):
    text = f"task,job=1,step=0 RSS=1i {T * 10**zeros + 7}"
    assert (
        list(single_series(text, precision=precision)[1])
        == list(single_series(text, precision=None)[1])
        == [T]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not line protocol", "'not' is not a measurement"),
        ("task,job=1,step=0", "expected MEASUREMENT"),
        (line("RSS="), "missing value for the field 'RSS'"),
        (line("CPUTime=nan"), "'CPUTime' is not a number"),
        (line('RSS="1"'), "'RSS' is not a number"),
        (line("RSS=18446744073709551615i"), "out of range"),
        (line("time=1"), "cannot be a field's name"),
        (line(user=""), "missing tag value"),
        (line(user="a\x1b[2J"), "not plain UTF-8"),
        (line(job="x"), "not a job's number"),
        (line(cluster="a'b"), "cannot be a cluster's name"),
        ("task,step=0 RSS=1i", "the tag job is missing"),
        ("task,job=1,step=0 RSS=1i 12", "not in the years 2000 to 2199 in precision s"),
        ("task,job=1,step=0 RSS=1i soon", "bad timestamp"),
        (f"RSS,job=1,step=0,task=0 max=1 {T}", "one field, called value"),
    ],
)
def test_a_bad_line_is_named_with_its_cause_and_its_neighbours_are_kept(text, cause):
    parsed = parse(line(at=1) + text.strip() + "\n" + line(at=2))
    [fault] = parsed.faults
    assert (fault.line, cause in fault.cause) == (2, True), fault
    assert [list(points) for points in parsed.batch.values()] == [[T + 1, T + 2]]


@given(
    st.lists(st.sampled_from([*'\\ ,="#i-.\0é\udc80', "task", "job=1", "step=0", "RSS", str(T)]))
)
def test_any_line_is_kept_or_refused(pieces):
    parsed = parse(text := "task,job=1,step=0" + "".join(pieces))
    assert parsed.bad_lines + sum(map(len, parsed.lines.values())) == 1, text


CAPTURE = (CAPTURES / "26.05-grouped.lp").read_text()


@pytest.mark.parametrize(
    "saved",
    [
        CAPTURE.replace("\n", "  \r\n\r\n").encode("utf-8-sig"),
        CAPTURE.replace("\n", "\r").encode(),
        CAPTURE.encode("utf-16"),
        gzip.compress(CAPTURE.encode("utf-16")),
        ("# DDL\nCREATE DATABASE slurm WITH NAME autogen\n# DML\n" + CAPTURE).encode(),
    ],
    ids=["BOM and CRLF", "CR", "UTF-16", "gzipped UTF-16", "with DDL"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    text = "".join(each for _, each in exports.numbered_lines(io.BytesIO(saved)))
    assert (parse(text).batch, parse(text).faults) == (parse(CAPTURE).batch, [])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (gzip.compress(CAPTURE.encode())[:-40], "cut short"),
        (b"PK\x03\x04", "Unpack it first"),
        (b"x" * 100_000, "over 64 KB"),
    ],
    ids=range(3),
)
def test_an_unreadable_file_says_why(saved, cause):
    with pytest.raises(exports.Unreadable, match=cause):
        list(exports.numbered_lines(io.BytesIO(saved)))


def decoded(text):
    number = sum(sluid.DIGITS.index(digit) << 5 * n for n, digit in enumerate(text[:0:-1]))
    return number >> 52, number >> 10 & 2**42 - 1, number & 1023


def test_a_sluid_has_slurms_layout():
    cluster_id, milliseconds, sequence = decoded(
        "sE3HMAPGT95G00"
    )  # Job 8, sampled from 1798199652.
    assert milliseconds / 1000 == pytest.approx(1798199652, abs=3)
    assert sluid.sluid(cluster_id, milliseconds, sequence) == "sE3HMAPGT95G00"


def test_jobs_that_start_together_get_different_sluids():
    made = sluid.for_jobs(range(1, 5001), cluster="shunter", now=T).values()
    assert len(set(made)) == 5000
    assert {decoded(each)[1] // 1000 for each in made} == {T}
