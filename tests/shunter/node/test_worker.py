import httpx
import pytest

from shunter.node import server, worker
from shunter.node.hardware import Machine
from shunter.node.retention import Retention


def test_it_outlasts_a_proxys_refusals_and_stops_when_its_token_is_revoked(tmp_path, monkeypatch):
    fine = {"interval_s": 0, "queue": "q", "orders": []}
    answers = [
        httpx.Response(502, text="Bad gateway"),
        httpx.Response(200, json=fine),
        httpx.Response(404, text="<h1>Deploying</h1>"),
        httpx.Response(413, text="Too large"),
        httpx.Response(200, json=fine),
        httpx.Response(401, json={"detail": "Join the pool again."}),
    ]
    monkeypatch.setattr(httpx.Client, "post", lambda *args, **kwargs: answers.pop(0))
    server.store_token(tmp_path, "token")
    line = server.ServerClient("http://127.0.0.1", tmp_path)
    node = worker.Worker(line, Machine(1, 1, []), None, Retention())
    with pytest.raises(server.NotJoined, match="Join the pool again"):
        node.run(pool="p", name="n", join_token=None)
    node.attempts.launcher.close()
    assert answers == []
