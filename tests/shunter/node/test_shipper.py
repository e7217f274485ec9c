import pytest

from shunter.errors import Unreachable
from shunter.node import spool
from shunter.node.record import Record
from shunter.node.shipper import Shipper


@pytest.fixture
def record(tmp_path):
    return Record.create(tmp_path, "a", {})


def test_each_whole_line_is_sent_once_and_a_file_goes_when_its_job_has_ended(tmp_path, record):
    bodies, samples = [], spool.Spool(record, 0)
    shipper = Shipper(tmp_path, bodies.append)
    for text in ("one\ntw", "o\n", ""):
        samples.append(text)
        shipper.ship()
    assert (bodies, len(spool.waiting(tmp_path))) == ([b"one\n", b"two\n"], 1)
    samples.append("three\n")
    record.end("succeeded")
    shipper.ship()
    assert (bodies[2:], spool.waiting(tmp_path)) == ([b"three\n"], [])


def test_samples_wait_through_an_outage_and_then_go_in_order_in_bounded_bodies(tmp_path, record):
    def refuse(body):
        raise Unreachable

    text = [f"{n:999}\n" for n in range(2000)]
    samples, shipper, bodies = spool.Spool(record, 2**26), Shipper(tmp_path, refuse), []
    for piece in ("".join(text[:1500]), *text[1500:]):
        samples.append(piece)
    with pytest.raises(Unreachable):
        shipper.ship()
    shipper.send = bodies.append
    while shipper.ship():
        pass
    assert b"".join(bodies).decode() == "".join(text)
    assert max(map(len, bodies)) < 2**20
    assert len(spool.waiting(tmp_path)) == 1
