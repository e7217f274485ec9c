"""Answers that a real API server gives too seldom to wait for, from a scripted one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from scheduler.executors.kubernetes.client import Client, Unreachable
from scheduler.executors.kubernetes.informers import Informer
from tests.support.waiting import until


@pytest.fixture
def scripted(tmp_path):
    """Yields a client, the list of answers to give, and that of the queries that came."""
    answers, queries = [], []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            queries.append(dict(parse_qsl(urlsplit(self.path).query)))
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answers.pop(0) if answers else (200, None)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n" if body else b"")

        do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = {
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
            ],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        (path := tmp_path / "config").write_text(json.dumps(config))
        yield Client(str(path), "c"), answers, queries
        server.shutdown()


def page(*uids, version, more=""):
    items = [{"metadata": {"uid": uid}} for uid in uids]
    return 200, {"items": items, "metadata": {"resourceVersion": version, "continue": more}}


def test_a_list_is_paged_and_made_again_after_a_410(scripted):
    client, answers, queries = scripted
    too_old = 200, {"type": "ERROR", "object": {"code": 410, "message": "too old"}}
    added = 200, {"type": "ADDED", "object": {"metadata": {"uid": "d", "resourceVersion": "8"}}}
    answers += [page("a", version="5", more="next"), page("b", version="5"), too_old]
    answers += [page("b", "c", version="7"), added]
    troubles = []
    informer = Informer(client, "/things", "", bool, lambda *_: troubles.append(informer.trouble))
    until(lambda: len(queries) > 5)
    informer.stop()
    assert (informer.objects().keys(), set(troubles)) == ({"b", "c", "d"}, {""})
    assert [each.get("continue") or each.get("resourceVersion") for each in queries[:6]] == [
        None,
        "next",
        "5",
        None,
        "7",
        "8",
    ]


def test_a_throttled_write_is_sent_again(scripted):
    client, answers, queries = scripted
    answers += [(429, {"message": "slow down"}), (200, {"done": True})]
    assert (client.patch("/thing", {"a": 1}), len(queries)) == ({"done": True}, 2)


@pytest.mark.parametrize("content", [None, "", "token: [hush", "hush"])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(Unreachable, match="config cannot be used") as refusal:
        Client(str(tmp_path / "config"), "")
    assert "hush" not in str(refusal.value)
