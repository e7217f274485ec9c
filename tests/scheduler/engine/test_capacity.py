import pytest

from scheduler.engine import Placement, Standing
from scheduler.engine.plugins.capacity import CapacityScheduler
from tests.scheduler.engine.builders import job, node, running, snapshot, strict

ROOT_WORKER = frozenset({Standing.SUPERUSER, Standing.MAPPED})
PLAIN_WORKER = frozenset({Standing.SUPERUSER})


def test_a_refusal_says_what_is_short_and_who_holds_it():
    reason = strict(node(cpus=8, gpus=4), running(1, gpus=[0, 1, 2]), job(2, gpus=2)).waits[2]
    assert reason.message == "needs 2 GPUs, 1 is free on n1 (job 1 holds 3)"
    assert (reason.code, reason.blocked_by) == ("resources", [1])
    assert reason.figures["shortages"] == [{"resource": "gpus", "needs": 2, "free": 1, "short": 1}]


def test_only_holders_of_what_is_short_are_blamed():
    pool = node(cpus=8, memory_mb=4096), running(1), running(2, memory_mb=3072)
    reason = strict(*pool, job(3, memory_mb=2048)).waits[3]
    assert reason.message == "needs 2 GB of memory, 1 GB is free on n1 (job 2 holds 3 GB)"
    assert reason.blocked_by == [2]


def test_the_message_is_about_the_nearest_fit_and_every_suitable_node_has_blockers():
    nodes = node("a", 4), node("b", 4), node("tiny", 1)
    holders = running(1, "a", cpus=4), running(2, "b", cpus=2), running(3, "tiny")
    reason = strict(*nodes, *holders, job(4, cpus=3)).waits[4]
    assert reason.message == "needs 3 CPUs, 2 are free on b, the nearest fit (job 2 holds 2)"
    assert reason.blocked_by == [2, 1]


def test_jobs_get_particular_gpus():
    starts = strict(node(cpus=8, gpus=4), running(1, gpus=[1]), job(2, gpus=2), job(3, gpus=1))
    assert starts.starts == {2: [Placement("n1", (0, 2))], 3: [Placement("n1", (3,))]}


def test_a_job_without_gpus_leaves_the_gpu_node_alone():
    assert strict(node("gpu", 2, gpus=1), node("cpu", 8), job(1)).starts[1] == [Placement("cpu")]


def test_a_job_on_several_nodes_gets_all_or_none():
    decisions = strict(node("a"), node("b"), running(1, "a"), job(2, nodes=2), job(3))
    assert decisions.starts == {3: [Placement("b")]}
    reason = strict(node("a"), node("b"), running(1, "a"), job(2, nodes=2)).waits[2]
    assert reason.message.startswith("1 of 2 nodes could be placed")


def test_jobs_of_one_shape_share_one_refusal():
    waits = strict(node(cpus=2), running(1, cpus=2), job(2), job(3, cpus=2), job(4)).waits
    assert waits[2] is waits[4] is not waits[3]


def test_undo_frees_what_was_reserved():
    state, capacity = snapshot(node(gpus=1)), CapacityScheduler()
    capacity.refresh(state)
    first = capacity.reserve(state, job(1, gpus=1))
    assert capacity.reserve(state, job(2, gpus=1)).code == "resources"
    first.undo()
    assert capacity.reserve(state, job(2, gpus=1)).placements == [Placement("n1", (0,))]


@pytest.mark.parametrize(
    ("nodes", "request_", "code", "words"),
    [
        ([], {}, "never_fits", "the pool has no nodes"),
        (
            [node(cpus=10)],
            {"cpus": 12},
            "never_fits",
            "12 CPUs on one node, and the largest has 10",
        ),
        ([node()], {"gpus": 1}, "never_fits", "1 GPU on one node, and none has any"),
        ([node()], {"nodes": 2}, "never_fits", "2 nodes with 1 CPU, and the pool has 1"),
        (
            [node("a", 8), node("b", gpus=1)],
            {"cpus": 8, "gpus": 1},
            "never_fits",
            "1 node with 8 CPUs and 1 GPU, and the pool has 0",
        ),
        ([node(live=False)], {}, "unavailable", "n1 is down"),
        ([node(drained=True)], {}, "unavailable", "n1 is drained"),
        ([node(admits=ROOT_WORKER)], {"standing": Standing.UNMAPPED}, "account", "must map"),
        ([node(admits=PLAIN_WORKER)], {"standing": Standing.MAPPED}, "account", "as trusted"),
    ],
)
def test_a_job_that_no_node_can_take_is_told_why(nodes, request_, code, words):
    reason = strict(*nodes, job(1, **request_)).waits[1]
    assert (reason.code, reason.in_line) == (code, False)
    assert words in reason.message


def test_a_job_goes_only_to_a_node_that_admits_its_submitter():
    nodes = node("plain", admits=PLAIN_WORKER), node("root", 8, admits=ROOT_WORKER)
    assert strict(*nodes, job(1, standing=Standing.MAPPED)).starts[1] == [Placement("root")]
