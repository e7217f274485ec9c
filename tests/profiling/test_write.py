import gzip
import json
import re

import pytest

from config import environment
from core.services import tokens
from profiling import stores
from profiling.models import Gap, ProfileRun
from profiling.series.schema import EXTRA_TAGS, JobKey
from profiling.services import writers
from shunter.errors import ShunterError
from tests.profiling.builders import CAPTURES, T, line, write
from tests.support import servers
from tests.support.api import Api
from tests.support.service import free_port

pytestmark = pytest.mark.django_db

EXPECTED = json.loads((CAPTURES / "expected.json").read_text())
REQUESTS = json.loads((CAPTURES / "requests.json").read_text())
STEPS = {"-5": "batch", "4294967291": "batch"}
OUR_NAMES = {"peak_rss_summed_over_tasks_kib": "peak_total_rss_kib"}


@pytest.fixture
def secret(admin):
    return tokens.issue(user=admin, name="slurm")


def profiles(secret, query=""):
    return Api(secret).get(f"profiles/?{query}").json()["results"]


@pytest.mark.parametrize("capture", EXPECTED)
def test_each_capture_gives_influxdbs_own_figures_even_if_sent_twice(store, secret, capture):
    text = (CAPTURES / capture).read_text().splitlines(keepends=True)
    for request in REQUESTS[capture] * 2:
        first, last = request["lines"] or (1, 0)
        query = request["request_line"].split()[1].partition("?")[2]
        assert write(secret, "".join(text[first - 1 : last]), query).status_code == 204

    cluster = "testcluster" if "grouped" in capture else "slurm"
    runs = {str(run["job"]): run for run in profiles(secret, f"cluster={cluster}")}
    assert runs.keys() == EXPECTED[capture]["jobs"].keys()
    for job, expected in EXPECTED[capture]["jobs"].items():
        steps = {step["step"]: step for step in runs[job]["steps"]}
        assert steps.keys() == {STEPS.get(name, name) for name in expected["steps"]}
        assert runs[job]["peak_rss_kib"] == expected["peak_rss_kib"]
        assert not runs[job]["peak_gpu_memory_mib"]
        for name, figures in expected["steps"].items():
            ours = {key: steps[STEPS.get(name, name)][OUR_NAMES.get(key, key)] for key in figures}
            figures = figures | {"samples": figures["samples"] + dropped(text, job, name)}
            assert ours == pytest.approx(figures, abs=0.005), (job, name)  # It has two decimals.


def dropped(text, job, step):
    """Count the samples that InfluxDB dropped for their invalid GPU values, and Shunter keeps."""
    own = [each for each in text if f",job={job}," in each and f",step={step}," in each]
    seconds = {(each.split()[0], each.split()[2]) for each in own}
    kept = {(each.split()[0], each.split()[2]) for each in own if "551615i" not in each}
    return len(seconds - kept)


def test_the_good_lines_of_a_partly_bad_body_are_kept(secret):
    response = write(secret, line() + "not line protocol\n" + line(at=1) + line("RSS=x"))
    error = response.json()["error"]
    assert response.status_code == 400
    assert error.startswith("partial write: line 2: unable to parse 'not line protocol'")
    assert ("\nline 4: " in error, error.endswith(" dropped=2")) == (True, True)
    assert profiles(secret, "job=1")[0]["steps"][0]["samples"] == 2


@pytest.mark.parametrize(
    ("body", "query", "headers", "status", "cause"),
    [
        ("", "db=c", {}, 204, ""),
        (gzip.compress(line().encode()), "db=c&precision=s", {"Content-Encoding": "gzip"}, 204, ""),
        ((line() * 2).replace("\n", "\r"), "db=c&precision=s", {}, 204, ""),
        (line(), "db=c", {}, 400, "in precision ns"),
        (line(), "precision=s", {}, 400, "database is required"),
        (line(), "db=c&precision=x", {}, 400, "precision must be"),
        (b"\xff\xfe\x00", "db=c", {}, 400, "UTF-16 is damaged"),
        (line(), "db=c", {"Content-Encoding": "gzip"}, 400, "not gzip"),
        (line(), "db=c", {"Content-Encoding": "br"}, 415, "gzip"),
        (gzip.compress(b"\n" * (33 << 20)), "db=c", {"Content-Encoding": "gzip"}, 413, "32 MB"),
        (line(), "db=shunter&precision=s", {}, 403, "only its nodes may write"),
        (line(cluster="shunter"), "db=c&precision=s", {}, 403, "only its nodes may write"),
    ],
    ids=range(12),
)
def test_each_kind_of_request_gets_its_status_and_message(
    secret, body, query, headers, status, cause
):
    response = write(secret, body, query, **headers)
    assert (response.status_code, cause in response.text) == (status, True), response.text


def test_only_admins_and_a_clusters_own_token_may_write(admin, owner, secret, client):
    assert write("wrong", line()).status_code == 401
    assert write(tokens.issue(user=owner, name="x"), line()).status_code == 403
    assert Api(owner).post("write-tokens/", {"clusters": ["c"]}).status_code == 403
    assert Api(admin).post("write-tokens/", {"clusters": ["shunter"]}).status_code == 400
    assert not ProfileRun.objects.exists()

    issued = Api(admin).post("write-tokens/", {"clusters": ["c", "D"]}).json()
    response = write(issued["token"], line() + line(cluster="d") + line(cluster="e"))
    assert "line 3: this token may write c, D, and not the cluster e" in response.json()["error"]
    assert "not the cluster e" in Api(admin).get("write-tokens/").json()["results"][0]["refusal"]
    assert sorted(run["cluster"] for run in profiles(secret)) == ["c", "d"]
    assert Api(issued["token"]).get("jobs/").status_code == 401
    in_the_query = f"/write?db=c&precision=s&u=x&p={issued['token']}"
    assert client.post(in_the_query, line(), "text/plain").status_code == 204

    assert Api(admin).delete(f"write-tokens/{issued['id']}/").status_code == 204
    assert write(issued["token"], line()).status_code == 401


def test_jobs_of_different_clusters_never_mix_even_without_the_tag(store, settings, secret):
    settings.SHUNTER_PROFILE_TAGS = ["uid"]
    stores.current.cache_clear()
    for cluster, rss in (("c", 1), ("d", 2)):
        write(secret, line(f"RSS={rss}i", uid=5, user="ann"), f"db={cluster}&precision=s")
    assert {run["cluster"]: run["peak_rss_kib"] for run in profiles(secret, "job=1")} == {
        "c": 1,
        "d": 2,
    }
    [track] = stores.current().read(JobKey("c", 1), T, T + 1)
    assert (track.series.uid, track.series.user) == ("5", "")


def test_only_the_lines_older_than_the_retention_are_refused(settings, secret):
    settings.SHUNTER_SAMPLE_DAYS = 10
    error = write(secret, line(at=15 * 86_400) + line()).json()["error"]
    assert re.fullmatch(
        "partial write: line 2: .* older than SHUNTER_SAMPLE_DAYS .* dropped=1", error
    )
    [run] = profiles(secret, "job=1")
    assert (run["samples"], run["gaps"]) == (1, [])


def test_an_unknown_extra_tag_is_named(monkeypatch):
    for given, taken in (("", list(EXTRA_TAGS)), ("user, uid", ["uid", "user"]), ("none", [])):
        monkeypatch.setenv("TAGS", given)
        assert environment.some_of("TAGS", *EXTRA_TAGS) == taken
    monkeypatch.setenv("TAGS", "uid,partition")
    with pytest.raises(ShunterError, match=r"TAGS takes any of cluster, .* not 'partition'"):
        environment.some_of("TAGS", *EXTRA_TAGS)


def test_influxdbs_cap_on_tag_values_shows_as_a_gap_with_its_cause(
    settings, tmp_path, admin, browse
):
    secret = writers.issue(["c"], by=admin)[1]
    with servers.InfluxDB(tmp_path, data_max_values_per_tag=10) as server:
        settings.INFLUXDB_URL = server.url
        for job in range(1, 11):
            assert write(secret, line(job=job)).status_code == 204
        for at in (1, 2):
            response = write(secret, line(job=10, at=at) + line(job=11, at=at))
            assert "partial write: line 2: some or all samples of job 11 were lost" in response.text
        assert Api(admin).get("profiles/?job=10").json()["results"][0]["samples"] == 3
        gap = Gap.objects.get()
        assert (gap.run.job, (gap.end - gap.start).seconds) == (11, 1)
        page = browse(admin).get(gap.run.get_absolute_url()).text
        assert "max-values-per-tag limit exceeded (10/10)" in page


def test_slurm_never_tries_again_so_an_outage_is_a_gap(settings, secret):
    settings.INFLUXDB_URL = f"http://127.0.0.1:{free_port()}"
    response = write(secret, line())
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert "does not answer" in profiles(secret, "job=1")[0]["gaps"][0]["cause"]
