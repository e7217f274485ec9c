from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.cli.jobs import wording
from shunter.common import amounts

NOW = datetime(2030, 1, 31, 17, 0).astimezone()


@pytest.mark.parametrize(
    ("text", "megabytes"),
    [("512", 512), ("4G", 4096), ("4gb", 4096), ("1.5 GiB", 1536), ("2T", 2 << 20), ("100K", 1)],
)
def test_sizes_are_parsed_to_megabytes(text, megabytes):
    assert amounts.megabytes(text) == megabytes


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1h30m", 5400),
        ("1 hour 30 minutes", 5400),
        ("1.1h", 3960),
        ("2D", 172_800),
        ("90s", 90),
        ("90", 5400),
        ("30:15", 1815),
        ("48:00:01", 172_801),
        ("1-12", 129_600),
        ("1-12:30", 131_400),
        ("1-12:00:00", 129_600),
        ("0-00:05", 300),
        ("0", None),
        ("UNLIMITED", None),
    ],
)
def test_durations_are_parsed_to_seconds(text, seconds):
    assert amounts.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("now", 0),
        ("now+2hours", 2),
        ("now+1800", 0.5),
        ("+1h30m", 1.5),
        ("18:30", 1.5),
        ("8:00", 15),
        ("tomorrow", 7),
        ("2030-02-01T08:00", 15),
    ],
)
def test_a_begin_time_is_relative_a_clock_time_or_a_date(text, hours):
    assert datetime.fromisoformat(amounts.moment(text, NOW)) - NOW == timedelta(hours=hours)


def test_ids_name_jobs_or_arrays():
    assert amounts.ids("7, #8:a3") == [(7, False), (8, False), (3, True)]


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        *((amounts.megabytes, text) for text in ("", "0", "-1G", "1,5G", "4X", "nan", "4B")),
        *((amounts.seconds, text) for text in ("", "1h30", "-5m", "1,5h", "1:2:3:4", "1y", "1.5")),
        *((amounts.moment, text) for text in ("", "25:00", "01/02/2030", "now+999999999w")),
        *((amounts.ids, text) for text in ("", "7_3", "seven", "9" * 30)),
    ],
)
def test_what_cannot_be_read_is_quoted_with_what_to_write(reader, text):
    with pytest.raises(ValueError, match="Write") as refusal:
        reader(text)
    assert repr(text) in str(refusal.value)


@given(st.integers(1, 10**8), st.integers(1, 10**8))
def test_a_suggestion_is_printed_as_it_can_be_typed(megabytes, seconds):
    typed = wording.as_options({"memory_mb": megabytes, "time_limit_s": seconds}).split()
    assert typed[::2] == ["--mem", "--time"]
    assert (amounts.megabytes(typed[1]), amounts.seconds(typed[3])) == (megabytes, seconds)


@pytest.mark.parametrize(
    ("text", "local"),
    [
        *((text, "2030-01-31T10:00") for text in ("2h", "2h ago", "now-2h", "120")),
        ("9:30", "2030-01-31T09:30"),
        ("18:30", "2030-01-30T18:30"),
        ("2030-01-02", "2030-01-02T00:00"),
    ],
)
def test_a_past_time_is_a_duration_ago_a_clock_time_or_a_date(text, local):
    now = datetime.fromisoformat("2030-01-31T12:00").astimezone()
    assert amounts.past_moment(text, now) == datetime.fromisoformat(local).astimezone().isoformat()


@pytest.mark.parametrize("text", ["soon", "25:00", "2030-13-01", "999999999w"])
def test_a_bad_past_time_says_what_to_write(text):
    with pytest.raises(ValueError, match="Write 2h"):
        amounts.past_moment(text)
