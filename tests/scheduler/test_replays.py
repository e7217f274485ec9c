import csv
import gzip
import json
import random
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from typer.testing import CliRunner

from scheduler import tasks
from scheduler.engine import swf
from scheduler.models import Job, Replay
from shunter.cli import app
from tests.scheduler.builders import queue
from tests.support.api import Api

KTH = Path(__file__).parents[3] / "shared" / "public" / "KTH-SP2.swf.gz"


def trace(*jobs, header="; MaxProcs: 8"):
    """Each job is (submitted, ran, allocated, requested, limit)."""
    lines = (f"1 {at} -1 {ran} {got} -1 -1 {asked} {limit}" for at, ran, got, asked, limit in jobs)
    return "\n".join([header, *(line + " -1" * 9 for line in lines)]) + "\n"


S7 = trace((0, 100, 4, 4, 100), (0, 10, 8, 8, 10), (1, 50, 4, 4, 50), (2, 200, 4, 4, 200))
S7_MEAN_WAITS = {
    "strict": (251 + 49) / 4,
    "backfill": (100 + 108) / 4,
    "fcfs": (100 + 109 + 108) / 4,
    "short_first": (100 + 108) / 4,
}


def command(*arguments, given=None):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], input=given)


@pytest.mark.full
@pytest.mark.skipif(not KTH.exists(), reason="The KTH trace is not beside the checkout")
@pytest.mark.parametrize(
    ("policy", "wait_s", "slowdown"), [("backfill", 6836.8, 92.574), ("fcfs", 353_776.4, 6814.97)]
)
def test_the_kth_trace_matches_an_independent_replay(policy, wait_s, slowdown):
    found = json.loads(command(KTH, "--policy", policy, "--json").stdout)
    assert (found["jobs"], found["skipped"]) == (28_481, 0)
    assert found["mean_wait_s"] == pytest.approx(wait_s, rel=1e-4)
    assert found["mean_bounded_slowdown"] == pytest.approx(slowdown, rel=1e-4)


@pytest.mark.full
@pytest.mark.skipif(not KTH.exists(), reason="The KTH trace is not beside the checkout")
def test_short_first_shortens_kths_waits_and_starves_nobody():
    found = json.loads(command(KTH, "--policy=short_first", "--json").stdout)
    assert (found["mean_bounded_slowdown"] <= 45, found["mean_wait_s"] <= 5200) == (True, True)
    assert found["wait_percentiles_s"][-1] <= 1.5 * 262_194  # The longest under backfill.


def job_rows(tmp_path, source, every, given=None):
    file = tmp_path / "jobs.csv"
    done = command(
        source, "--policy=backfill", "--jobs", file, "--forecast-every", every, given=given
    )
    assert done.exit_code == 0, done.output
    rows = csv.DictReader(file.read_text().splitlines())
    return [{name: float(text) if text else None for name, text in row.items()} for row in rows]


@pytest.mark.full
@pytest.mark.skipif(not KTH.exists(), reason="The KTH trace is not beside the checkout")
def test_likely_starts_on_kth_beat_those_by_limits_and_their_range_holds(tmp_path):
    rows = [row for row in job_rows(tmp_path, KTH, 20) if row["likely_s"]]
    likely, expected = (
        sum(abs(r[n] - r["started_s"]) for r in rows) for n in ("likely_s", "expected_s")
    )
    assert likely <= 0.62 * expected
    assert (
        0.75 <= sum(r["early_s"] <= r["started_s"] <= r["late_s"] for r in rows) / len(rows) <= 0.85
    )


def test_a_forecast_knows_nothing_of_the_future(tmp_path):
    rng, now = random.Random(1), 3000
    jobs = [(50 * n, rng.randint(20, 200), -1, rng.randint(2, 7), 600) for n in range(100)]
    rows = job_rows(tmp_path, "-", 1, trace(*jobs))
    other = [
        job if row["started_s"] + job[1] <= now else (job[0], 600, *job[2:])
        for job, row in zip(jobs, rows, strict=True)
    ]
    again = job_rows(tmp_path, "-", 1, trace(*other))

    def forecasts(table, when):
        return [row | {"started_s": None} for row in table if when(row["submitted_s"])]

    assert forecasts(rows, lambda at: at <= now) == forecasts(again, lambda at: at <= now)
    assert forecasts(rows, lambda at: at > now) != forecasts(again, lambda at: at > now)
    assert sum(bool(row["likely_s"]) for row in forecasts(rows, lambda at: at <= now)) > 20


def test_the_jobs_file_is_in_the_traces_order_and_needs_a_policy(tmp_path):
    given = trace((5, 10, 8, 8, 20), (0, 10, 8, 8, 20)).replace("\n1 5 ", "\n77 5 ")
    first, second = job_rows(tmp_path, "-", 1, given)
    assert list(first.values()) == [77, 5, 10, 20, None, None, None]
    assert list(second.values()) == [1, 0, 0, None, None, None, None]
    assert command("-", "--jobs", tmp_path / "other.csv", given=given).exit_code == 2


def test_without_a_policy_the_command_compares_them_all():
    rows = json.loads(command("-", "--json", given=S7).stdout)
    assert {row["policy"]: row["mean_wait_s"] for row in rows} == S7_MEAN_WAITS
    assert rows[1]["utilisation"] == (400 + 80 + 200 + 800) / (8 * 310)
    assert "backfill              52 s" in command("-", given=S7).stdout
    assert (
        json.loads(command("-", "--json", "--policy=fcfs", "--cpus=99", given=S7).stdout)[
            "mean_wait_s"
        ]
        == 0
    )


def test_a_run_is_cut_to_its_limit_and_unusable_jobs_are_skipped():
    unusable = (0, 5, 9, 9, 5), (0, 5, -1, -1, 5), (0, 0, 1, 1, 5), (-1, 5, 1, 1, 5)
    workload = swf.read(trace((9, 70, 3, -1, 60), (3, 5, 1, 2, 60), *unusable).encode())
    found = [(j.submitted_at, j.request.cpus, workload.run_times[j.id]) for j in workload.jobs]
    assert (found, workload.skipped) == ([(3, 2, 5), (9, 3, 60)], 4)


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(S7.encode()),
        S7.encode("utf-16"),
        S7.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        ("; Caf\xe9\n" + S7.replace(" ", "\t")).encode("latin-1"),
    ],
    ids=["gzip", "UTF-16", "Windows", "tabs and Latin-1"],
)
def test_a_trace_reads_the_same_however_it_was_saved(saved):
    assert swf.read(saved) == swf.read(S7.encode())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"; MaxProcs: 8\n", "no job"),
        (S7.encode()[:-9], "Line 5 should have 18 fields, and has 15"),
        (S7.replace("200", "2O0").encode(), "Line 5 has a field that is not a number"),
        (S7.replace("200", "nan").encode(), "out of range"),
        (S7.replace("MaxProcs", "Note").encode(), "how large the machine is"),
        (gzip.compress(S7.encode(), mtime=0)[:-20], "damaged or cut short"),
        (gzip.compress(b"\n" * (3 << 20), mtime=0), "over the limit of 1 MB"),
        (S7.encode("utf-16-le"), "NUL bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_is_refused_with_its_cause(content, words):
    with pytest.raises(swf.BadTrace, match=words):
        swf.read(content, max_bytes=1 << 20)


def test_the_command_exits_with_2_for_a_bad_trace():
    result = command("-", given="hello")
    assert (result.exit_code, "Line 1" in result.output) == (2, True)


@pytest.mark.django_db(transaction=True)
def test_an_uploaded_trace_is_replayed_in_the_background(owner, outsider, browse):
    api, file = Api(owner), SimpleUploadedFile("<i>.swf", S7.encode())
    response = api.post("replays/", {"file": file}, format="multipart")
    assert (response.status_code, response.json()["state"]) == (202, "queued")
    tasks.replay(pk := response.json()["id"])
    rows = api.get(f"replays/{pk}/").json()["result"]["rows"]
    assert {row["policy"]: row["mean_wait_s"] for row in rows} == S7_MEAN_WAITS
    page = browse(outsider).get(f"/replays/{pk}/").text
    assert ("from 52 s (backfill and short jobs first) to 1 min 19 s" in page, "<i>" in page) == (
        True,
        False,
    )
    assert [Api(user).delete(f"replays/{pk}/").status_code for user in (outsider, owner)] == [
        403,
        204,
    ]


@pytest.mark.django_db(transaction=True)
def test_a_pools_history_is_replayed_beside_what_really_happened(lab, owner, browse):
    assert "No job of the last 30 days" in Api(owner).post("replays/", {"pool": "lab"}).text
    zero, second = timezone.now() - timedelta(hours=1), timedelta(seconds=1)
    for cpus, start, end in [(2, 0, 100), (4, 100, 110), (2, 110, 160)]:
        job = queue(lab, owner, cpus=cpus, time_limit_s=end - start)
        times = {"started_at": zero + start * second, "finished_at": zero + end * second}
        Job.objects.filter(pk=job.pk).update(state="succeeded", queued_since=zero, **times)
    browse(owner).post("/replays/", {"pool": "lab", "policies": ["backfill", "fcfs"]})
    tasks.replay(Replay.objects.get().pk)
    waits = {row["policy"]: row["mean_wait_s"] for row in Replay.objects.get().result["rows"]}
    assert waits == pytest.approx({"actual": 70, "backfill": 100 / 3, "fcfs": 70})


@pytest.mark.django_db(transaction=True)
def test_a_replay_is_refused_for_a_bad_trace_and_can_be_cancelled(owner, browse):
    api = Api(owner)
    assert "either a pool or" in api.post("replays/", {}).text
    bad = {"file": SimpleUploadedFile("x", b"1 2 3"), "policies": ["fcfs"]}
    assert "Line 1 should have 18 fields" in browse(owner).post("/replays/", bad).text
    run = api.post("replays/", {"file": SimpleUploadedFile("x", S7.encode())}, format="multipart")
    api.post(f"replays/{run.json()['id']}/cancel/")
    tasks.replay(run.json()["id"])
    assert (Replay.objects.get().state, Replay.objects.get().result) == ("cancelled", None)
