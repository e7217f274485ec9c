"""The contract that both stores keep, then what is particular to each."""

import json
import socket
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from profiling import stores
from profiling.series.schema import JobKey
from profiling.stores import influx_server
from profiling.stores.influx import InfluxStore
from profiling.stores.influx_server import InfluxServer
from profiling.stores.sqlite import SqliteStore
from profiling.stores.sqlite_export import every_sample
from tests.profiling.builders import T, line, parse
from tests.support import servers
from tests.support.service import free_port

JOB = JobKey("c", 1)


def write_lines(store, *lines):
    return store.write(parse("".join(lines)).batch)


def read_points(store, job=JOB, start=T, end=T + 100_000, measurement="task"):
    return {
        (track.series.step, track.series.task, int(at - T)): {
            name: values[n] for name, values in track.fields.items() if values[n] == values[n]
        }
        for track in store.read(job, start, end, measurement)
        for n, at in enumerate(track.times)
    }


def test_what_is_written_is_read_back_with_its_tags(store):
    assert read_points(store) == {}
    tags = {"sluid": "sE3", "uid": "7", "user": r"o'hara\ \"x\"\,\=", "host": "é;--"}
    assert write_lines(store, line("RSS=9007199254740i,CPUTime=0.25,Novel=3", **tags)) == {}
    assert read_points(store) == {
        ("0", "0", 0): {"RSS": 9007199254740, "CPUTime": 0.25, "Novel": 3}
    }
    assert [track.series for track in store.read(JOB, T, T + 1)] == [*parse(line(**tags)).batch]


def test_the_last_value_of_each_field_wins_and_a_repeat_counts_once(store):
    for fields in ("RSS=5i,CPUTime=1,A=1", "RSS=5i,CPUTime=1,A=1", "RSS=3i,B=2", "Pages=1i"):
        write_lines(store, line(fields))
    assert read_points(store) == {
        ("0", "0", 0): {"RSS": 3, "CPUTime": 1, "Pages": 1, "A": 1, "B": 2}
    }


def test_a_task_is_one_track_whatever_its_extra_tags(store):
    write_lines(store, line("RSS=1i"), line("RSS=1i", uid=5), line("RSS=2i", at=1, uid=5))
    [track] = store.read(JOB, T, T + 9)
    assert track.fields["RSS"].tolist() == [1, 2]


def test_a_read_includes_its_start_and_excludes_its_end(store):
    write_lines(store, *(line(at=n) for n in range(4)))
    assert [at for *_, at in read_points(store, start=T + 1, end=T + 3)] == [1, 2]


def test_clusters_jobs_and_measurements_never_mix(store):
    write_lines(store, line("RSS=1i"), line("RSS=2i", cluster="d"), line("RSS=3i", job=11))
    write_lines(store, f"network,job=1,step=0 InMB=4 {T}")
    assert read_points(store) == {("0", "0", 0): {"RSS": 1}}
    assert read_points(store, JobKey("d", 1)) == {("0", "0", 0): {"RSS": 2}}
    assert read_points(store, measurement="network") == {("0", "", 0): {"InMB": 4}}
    for cluster in ("c' OR '1'='1", "c\\", "c\n"):
        assert read_points(store, JobKey(cluster, 1)) == {}


def test_a_long_read_is_not_truncated(store):
    write_lines(store, *(line(f"RSS={n}i", at=n, task=n % 2) for n in range(22_000)))
    assert sum(track.fields["RSS"].sum() for track in store.read(JOB, T, T + 22_000)) == sum(
        range(22_000)
    )


def test_retention_becomes_influxdbs_policy_and_its_refusals_are_reported(influxdb):
    store, today = (
        InfluxStore(InfluxServer(f"{influxdb.url}/brief"), keep_days=5),
        int(time.time()) - T,
    )
    refused = write_lines(store, line(), line(job=2, at=today))
    assert (list(refused), "beyond retention policy" in refused[JOB]) == ([JOB], True)
    assert (read_points(store), len(read_points(store, JobKey("c", 2), end=T + today + 1))) == (
        {},
        1,
    )


def test_an_influxdb_that_hangs_is_left_alone_for_a_while(monkeypatch):
    monkeypatch.setattr(influx_server, "TIMEOUT_S", 2)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        store = InfluxStore(InfluxServer(f"http://127.0.0.1:{unresponsive.getsockname()[1]}"))
        for cause in (httpx.ReadTimeout, type(None)):
            with pytest.raises(stores.Unavailable) as raised:
                read_points(store)
            assert type(raised.value.__cause__) is cause


def test_the_embedded_store_expires_only_what_is_old(tmp_path):
    store, today = SqliteStore(tmp_path / "s"), int(time.time()) - T
    write_lines(store, line(), line(at=today), *(line(job=n) for n in range(2, 300)))
    store.expire()
    assert len(read_points(store, end=T + today + 1)) == 2
    store.keep_days = 5
    store.expire()
    assert [at for *_, at in read_points(store, end=T + today + 1)] == [today]
    with closing(sqlite3.connect(tmp_path / "s")) as db:
        assert db.execute("SELECT count(*) FROM series").fetchone() == (1,)


def test_the_embedded_store_exports_every_sample_with_its_tags(tmp_path):
    text = line("RSS=5i,Novel=2", user="ada") + line(job=2) + line("CPUTime=0.5", job=2, at=1)
    write_lines(SqliteStore(tmp_path / "s"), text)
    with closing(sqlite3.connect(tmp_path / "s")) as db:
        assert list(every_sample(db)) == [parse(text).batch]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("junk" * 999), "not a database"),
        (lambda path: sqlite3.connect(path).execute("PRAGMA user_version=99"), "a later release"),
    ],
)
def test_an_embedded_store_that_cannot_be_used_says_why(tmp_path, make, cause):
    make(tmp_path / "s")
    with pytest.raises(stores.Unavailable, match=cause):
        write_lines(SqliteStore(tmp_path / "s"), line())


def test_only_our_own_cluster_goes_without_the_tag(influxdb):
    store = InfluxStore(InfluxServer(f"{influxdb.url}/untagged"), untagged_cluster="c")
    write_lines(store, line("RSS=1i"))
    assert ["cluster"] not in influxdb.ask("show tag keys", "untagged")
    write_lines(store, line("RSS=2i", cluster="d"))
    assert read_points(store) == {("0", "0", 0): {"RSS": 1}}
    assert read_points(store, JobKey("d", 1)) == {("0", "0", 0): {"RSS": 2}}


def test_influxdb_checks_the_login_and_errors_hide_the_password(tmp_path):
    with servers.InfluxDB(tmp_path, http_auth_enabled="true") as server:
        server.ask("CREATE USER root WITH PASSWORD 'p@ss' WITH ALL PRIVILEGES")
        store = InfluxStore(InfluxServer(server.url.replace("//", "//root:p%40ss@")))
        assert (write_lines(store, line()), len(read_points(store))) == ({}, 1)
        with pytest.raises(stores.Unavailable, match="401: authorization failed") as raised:
            write_lines(InfluxStore(InfluxServer(server.url.replace("//", "//root:hush@"))), line())
        assert "hush" not in str(raised.value)


def test_an_influxdb_that_is_down_is_unavailable():
    store = InfluxStore(InfluxServer(f"http://127.0.0.1:{free_port()}"))
    for call in (lambda: write_lines(store, line()), lambda: read_points(store)):
        with pytest.raises(stores.Unavailable, match="does not answer"):
            call()


class StandIn(BaseHTTPRequestHandler):
    """`/ping` and `/api/v2/write`, as InfluxDB's API reference describes them."""

    def do_GET(self):
        self.answer(204 if self.path == "/ping" else 404)

    def do_POST(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        if url.path != "/api/v2/write":
            return self.answer(404, "not found", "path not found")
        self.server.calls.append((dict(parse_qsl(url.query)), self.headers["Authorization"], body))
        status, code = self.server.respond_to(body)
        return self.answer(status, code, "because")

    def answer(self, status, code="", message=""):
        body = json.dumps({"code": code, "message": message}).encode() if code else b""
        self.send_response(status)
        self.send_header("X-Influxdb-Version", self.server.version)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def v2():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.calls, server.version, server.respond_to = [], "v2.7.11", lambda body: (204, "")
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("version", ["1.8.10", "1.11.8", "v2.7.11", "3.4.0", "cloud"])
def test_from_1_8_points_go_through_the_v2_api(v2, version):
    v2.version = version
    assert (
        write_lines(
            InfluxStore(InfluxServer(f"http://{v2.address}/b", "t", "o")), line("RSS=5i,CPUTime=1")
        )
        == {}
    )
    point = f"task,cluster=c,host=n1,job=1,step=0,task=0 CPUTime=1,RSS=5i {T}".encode()
    assert v2.calls == [({"org": "o", "bucket": "b", "precision": "s"}, "Token t", point)]


@pytest.mark.parametrize("refusal", [(400, "invalid"), (422, "unprocessable entity")])
def test_a_v2_refusal_names_the_right_job_and_the_others_are_written(v2, refusal):
    v2.respond_to = lambda body: refusal if b"job=2" in body else (204, "")
    refused = write_lines(
        InfluxStore(InfluxServer(f"http://{v2.address}")), line(job=1), line(job=2)
    )
    assert refused == {JobKey("c", 2): "InfluxDB refused them: because"}
    assert [body.count(b"task,") for *_, body in v2.calls] == [2, 1, 1]


@pytest.mark.parametrize("status", [401, 404, 413, 429, 500, 503])
def test_any_other_v2_failure_is_raised_and_not_retried_here(v2, status):
    v2.respond_to = lambda body: (status, "error")
    with pytest.raises(stores.Unavailable, match=f"answered {status}: because"):
        write_lines(InfluxStore(InfluxServer(f"http://{v2.address}")), line())
    assert len(v2.calls) == 1
