import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from celery import Celery

from shunter.common.broker import celery_options


def connect(broker):
    app = Celery(set_as_current=False, fixups=[])
    app.conf.update(celery_options(broker))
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
