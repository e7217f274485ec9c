import random

import pytest

from scheduler.models import OutputChunk
from scheduler.queries import logs
from scheduler.services import cycles
from tests.scheduler.builders import fresh, submit
from tests.support.api import Api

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


def attempts_of(job):
    return Api(job.owner).get(f"jobs/{job.pk}/attempts/").json()["results"]


def read_on(job, attempt, offset):
    response = Api(job.owner).get(f"jobs/{job.pk}/log/?attempt={attempt['id']}&offset={offset}")
    return response.content, int(response["Shunter-Output-Size"])


def test_a_follower_gets_each_byte_once(job, node):
    node.sync(node.runs(job, b"one \xff"))
    [attempt] = attempts_of(job)
    assert (attempt["output_size"], read_on(job, attempt, 0)) == (5, (b"one \xff", 5))
    assert read_on(job, attempt, 5) == read_on(job, attempt, 99) == (b"", 5)
    node.sync(node.runs(job, b"two", 5))
    assert (attempts_of(job)[0]["output_size"], read_on(job, attempt, 5)) == (8, (b"two", 8))


def test_a_follower_that_fell_behind_is_told_what_it_missed(settings, job, node):
    settings.SHUNTER_MAX_OUTPUT_MB = 2000 / 2**20
    node.sync(node.runs(job, b"a" * 4000 + b"z" * 1000))
    output, size = read_on(job, attempts_of(job)[0], 1500)
    assert output.startswith(b"\n[2,500 bytes are left out here.")
    assert (output.rpartition(b"\n")[2], size) == (b"z" * 1000, 5000)


def test_each_try_is_followed_by_itself(farm, node, owner):
    job = submit(farm, owner, retries=1)
    node.sync(node.ended(job, "failed", 1, output=b"first"))
    cycles.run(farm.pk)
    node.sync(node.runs(job, b"second"))
    assert [read_on(job, each, 1) for each in attempts_of(job)] == [(b"irst", 5), (b"econd", 6)]


def test_following_is_refused_to_others_and_across_jobs(farm, job, node, outsider):
    node.sync(node.runs(job, b"private"))
    theirs, query = submit(farm, outsider), f"attempt={attempts_of(job)[0]['id']}"
    assert Api(outsider).get(f"jobs/{job.pk}/log/?{query}").status_code == 403
    assert Api(outsider).get(f"jobs/{theirs.pk}/log/?{query}").status_code == 404


@pytest.mark.parametrize(
    ("query", "field"),
    [("offset=1", "attempt"), ("attempt=x", "attempt"), ("attempt=1&offset=-1", "offset")],
)
def test_a_bad_place_to_follow_from_is_named(job, query, field):
    response = Api(job.owner).get(f"jobs/{job.pk}/log/?{query}")
    assert (response.status_code, list(response.json())) == (400, [field])


def test_a_page_shows_output_as_a_terminal_would():
    raw = b"\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n\x00\xff\x1b]0;title\x07end"
    assert logs.as_on_a_terminal(raw) == "red\n100%\n\ufffdend"
