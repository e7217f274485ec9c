import random

import pytest

from scheduler import logs
from scheduler.models import OutputChunk
from tests.scheduler.builders import fresh, submit

pytestmark = pytest.mark.django_db


@pytest.fixture
def job(farm, node, owner):
    return submit(farm, owner)


def test_output_that_is_sent_again_counts_once(job, node):
    node.sync(node.runs(job, b"one "))
    [order] = node.sync(node.runs(job, b"one two"))
    assert (order["output_size"], logs.read(job)) == (7, b"one two")
    assert OutputChunk.objects.count() == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_head_and_the_tail_are_kept_however_it_arrives(settings, job, node, seed):
    settings.SHUNTER_MAX_OUTPUT_MB = 2000 / 2**20
    chance = random.Random(seed)
    whole, sent = chance.randbytes(5000), 0
    while sent < len(whole):
        offset, sent = max(sent - chance.randrange(50), 0), sent + chance.randrange(1, 900)
        node.sync(node.runs(job, whole[offset:sent], offset))
    stored = logs.read(job)
    assert (stored[:1000], stored[-1000:]) == (whole[:1000], whole[-1000:])
    assert stored[1000:-1000].startswith(b"\n[3,000 bytes are left out here.")
    assert sum(len(chunk.data) for chunk in OutputChunk.objects.all()) == 2000
    assert logs.read(fresh(job), last=300) == whole[-300:]


def test_output_of_exactly_the_limit_is_whole(settings, job, node):
    settings.SHUNTER_MAX_OUTPUT_MB = 2000 / 2**20
    node.sync(node.runs(job, b"ab" * 1000))
    assert logs.read(job) == b"ab" * 1000


def test_a_page_shows_output_as_a_terminal_would():
    raw = b"\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n\x00\xff\x1b]0;title\x07end"
    assert logs.as_on_a_terminal(raw) == "red\n100%\n\ufffdend"
