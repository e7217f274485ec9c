"""InfluxDB 1.11, 2.x and 3.x, through a stand-in that adds their differences to a real 1.6."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from profiling import stores, tasks
from profiling.models import ProfileRun
from profiling.series.schema import JobKey
from profiling.services import intake, writers
from profiling.stores.influx import InfluxStore
from profiling.stores.influx_server import InfluxServer
from tests.profiling.builders import T, line, own_lines, parse
from tests.profiling.test_stores import JOB, read_points, write_lines
from tests.support import servers


class LaterVersion(BaseHTTPRequestHandler):
    def do_GET(self):
        url, later = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = self.headers.get("Authorization", "")
        if url.path == "/api/v2/write":
            url, query = url._replace(path="/write"), {"db": query["bucket"], "precision": "s"}
        if login.startswith("Token") and len(login.split(" ")) != 2:
            return self.answer(401, '{"error": "unable to parse authentication credentials"}')
        if url.path == "/query" and not later.is_mapped:
            return self.fail_statement(f"database not found: {query['db']}")
        if url.path == "/query" and later.version.startswith("3"):
            if "$" in query["q"]:
                return self.fail_statement("a bound parameter cannot be used here")
            query["q"] = query["q"].replace("= ''", "= 'NULL'")  # An absent tag may be NULL.
        answer = httpx.request(
            self.command,
            later.behind + url.path,
            params=query | {"chunk_size": 2},
            content=body,
            headers={"Authorization": login} if login.startswith("Basic") else {},
            trust_env=False,
            verify=False,
        )
        text = answer.text.replace("\n", "") if later.version.startswith("3") else answer.text
        return self.answer(answer.status_code, text[: later.cut_at])

    do_POST = do_GET

    def fail_statement(self, error):
        self.answer(200, json.dumps({"results": [{"statement_id": 0, "error": error}]}))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("X-Influxdb-Version", self.server.version)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def later(influxdb):
    influxdb.ask(f'CREATE DATABASE "{(database := uuid.uuid4().hex)}"')
    with ThreadingHTTPServer(("127.0.0.1", 0), LaterVersion) as server:
        server.behind, server.version = influxdb.url, "3.7.0"
        server.is_mapped, server.cut_at = True, None
        server.url = f"http://127.0.0.1:{server.server_port}/{database}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


pytestmark = pytest.mark.full


@pytest.mark.parametrize("untagged_cluster", [None, "c"])
def test_version_3_is_read_without_parameters_or_newlines(later, untagged_cluster):
    store = InfluxStore(InfluxServer(later.url, "t"), untagged_cluster=untagged_cluster)
    write_lines(store, *(line(f"RSS={n}i", at=n) for n in range(7)), line("RSS=9i", cluster="d"))
    assert read_points(store, end=T + 6) == {("0", "0", n): {"RSS": n} for n in range(6)}
    assert read_points(store, JobKey("d", 1)) == {("0", "0", 0): {"RSS": 9}}


def test_an_answer_that_is_cut_short_is_not_taken_for_all_the_samples(later):
    store = InfluxStore(InfluxServer(later.url, "t"))
    write_lines(store, *(line(at=n) for n in range(9)))
    later.cut_at = -9
    with pytest.raises(stores.Unavailable):
        store.read(JOB, T, T + 9)


@pytest.mark.django_db(transaction=True)
def test_summaries_wait_until_a_version_2_bucket_is_mapped(later, settings, owner, browse, caplog):
    later.version, later.is_mapped = "v2.0.9", False
    settings.INFLUXDB_URL, settings.INFLUXDB_TOKEN = later.url, "t"
    intake.store(parse(own_lines(9)), writers.ClusterWriter())
    tasks.summarise()
    assert "influx v1 dbrp create" in caplog.text
    for url in (ProfileRun.objects.get().get_absolute_url(), "/profiles/"):
        assert "influx v1 dbrp create" in browse(owner).get(url).text

    later.is_mapped = True
    tasks.summarise()
    assert ProfileRun.objects.get().samples == 9


def test_a_password_with_a_space_writes_to_version_1_11(later, tmp_path):
    with servers.InfluxDB(tmp_path, http_auth_enabled="true") as server:
        server.ask("CREATE USER root WITH PASSWORD 'two words' WITH ALL PRIVILEGES")
        later.version, later.behind = "1.11.8", server.url
        store = InfluxStore(InfluxServer(later.url.replace("//", "//root:two%20words@")))
        assert (write_lines(store, line()), len(read_points(store))) == ({}, 1)
