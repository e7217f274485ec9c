import errno
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from celery import Celery

from shunter.cli import node
from shunter.common import broker
from shunter.common.broker import celery_options
from shunter.common.wake_fifo import WakeFifo
from tests.deploy.commands import refusal
from tests.support import servers
from tests.support.service import free_port


def connect(location):
    app = Celery(set_as_current=False, fixups=[])
    app.conf.update(celery_options(location))
    return app.connection_for_write()


def test_racing_writers_and_readers_neither_lose_nor_duplicate_messages(tmp_path):
    def work(worker):
        taken = []
        with connect(tmp_path) as connection, connection.SimpleQueue("q", no_ack=True) as queue:
            for n in range(200):
                queue.put(worker * 200 + n)
                while message := queue.queue.get(no_ack=True):
                    taken.append(message.payload)
        return taken

    with ThreadPoolExecutor(4) as threads:
        assert sorted(n for taken in threads.map(work, range(4)) for n in taken) == list(range(800))


def test_a_sender_wakes_a_consumer_that_sleeps(tmp_path, monkeypatch):
    sleeping, woken, wait = threading.Event(), [], WakeFifo.wait

    def noted_wait(*args):
        sleeping.set()
        woken.append(wait(*args))

    def receive():
        with connect(tmp_path) as connection, connection.SimpleQueue("q", no_ack=True) as queue:
            return queue.get(timeout=30).payload

    monkeypatch.setattr(WakeFifo, "wait", noted_wait)
    monkeypatch.setattr(broker, "MAX_WAIT_S", 20)
    with ThreadPoolExecutor() as threads:
        received = threads.submit(receive)
        assert sleeping.wait(20)
        with connect(tmp_path) as connection, connection.SimpleQueue("q", no_ack=True) as queue:
            queue.put("wake up")
        assert (received.result(), woken) == ("wake up", [True])


def test_a_message_that_a_power_cut_emptied_is_skipped(tmp_path):
    with connect(tmp_path) as connection, connection.SimpleQueue("q", no_ack=True) as queue:
        queue.put("whole")
        (tmp_path / "q" / "0.json").touch()
        assert queue.get_nowait().payload == "whole"


def test_a_full_disk_leaves_no_temporary_file(tmp_path, monkeypatch):
    def write_nothing(path, text):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", write_nothing)
    with connect(tmp_path) as connection, pytest.raises(OSError, match="No space"):
        connection.default_channel._put("q", {})
    assert list((tmp_path / "q").iterdir()) == []


def test_a_redis_url_may_set_the_visibility_timeout():
    connection = connect("redis://127.0.0.1:1/0?visibility_timeout=5")
    assert connection.transport_options["visibility_timeout"] == 5


@pytest.fixture(scope="module")
def over_tls(tmp_path_factory):
    """A Redis whose certificate is self-signed and for 127.0.0.1: its port, and that file."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=redis"
    make += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run([servers.program("openssl"), *make.split()], check=True, capture_output=True)
    serve = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no --dir {folder}"
    serve += f" --tls-cert-file {certificate} --tls-key-file {key}"
    command = [servers.program("redis-server"), *serve.split()]
    with servers.Daemon(command, is_ready=lambda: servers.accepts(port)):
        yield port, certificate


@pytest.mark.parametrize(
    "url",
    [
        "rediss://127.0.0.1:{}/0",
        "rediss://127.0.0.1:{}/0?visibility_timeout=5",
        "rediss://localhost:{}/0?ssl_ca_certs={}",
    ],
)
def test_rediss_refuses_a_certificate_that_is_unknown_or_for_another_host(over_tls, url):
    with connect(url.format(*over_tls)) as connection, pytest.raises(Exception, match="CERTIF"):
        connection.connect()
    assert "ssl_ca_certs=FILE" in broker.certificate_fault(url.format(*over_tls))


@pytest.mark.parametrize("query", ["ssl_ca_certs={}", "ssl_cert_reqs=none"])
def test_a_rediss_url_may_name_its_authority_or_turn_the_check_off(over_tls, query):
    url = f"rediss://127.0.0.1:{over_tls[0]}/0?{query.format(over_tls[1])}"
    with connect(url) as connection:
        assert connection.default_channel.client.ping()
    assert broker.certificate_fault(url) == ""


@pytest.mark.parametrize(
    ("query", "fault"),
    [("ssl_ca_certs=/no/such.pem", "/no/such.pem"), ("ssl_cert_reqs=no", "required or none")],
)
def test_a_wrong_certificate_option_is_named(query, fault):
    assert fault in broker.certificate_fault(f"rediss://127.0.0.1:{free_port()}/0?{query}")


def test_a_redis_that_is_down_is_no_fault_of_its_certificate():
    assert broker.certificate_fault(f"rediss://127.0.0.1:{free_port()}/0") == ""


def test_the_server_does_not_start_with_an_unknown_certificate(over_tls, tmp_path):
    url = f"rediss://:hush@127.0.0.1:{over_tls[0]}/0"
    text = refusal(tmp_path, "up", "--port=0", REDIS_URL=url)
    assert ("ssl_cert_reqs=none" in text, "hush" in text) == (True, False)


def test_a_worker_polls_and_says_why_if_the_certificate_is_unknown(over_tls, caplog):
    url = f"rediss://127.0.0.1:{over_tls[0]}/0"
    assert node.usable_broker(url) is None
    assert "ssl_ca_certs=FILE" in caplog.text
    assert node.usable_broker(trusted := f"{url}?ssl_ca_certs={over_tls[1]}") == trusted
