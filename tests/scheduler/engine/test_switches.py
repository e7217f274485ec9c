import pytest

from tests.scheduler.engine.builders import job, node, running, strict, switches

TREE = {"s1": "a b c", "s2": "d e", "s3": "f g h i", "left": ["s1", "s2"], "root": ["left", "s3"]}


def placed(count, busy="", tree=TREE, names="abcdefghi"):
    holders = [running(100 + n, name) for n, name in enumerate(busy)]
    decisions = strict(*map(node, names), *holders, job(1, nodes=count), switches=switches(**tree))
    return decisions.waits.get(1) or "".join(sorted(p.node for p in decisions.starts[1]))


@pytest.mark.parametrize(
    ("count", "busy", "nodes"),
    [
        pytest.param(2, "", "de", id="the leaf that it fills best"),
        pytest.param(4, "", "fghi", id="one leaf rather than two"),
        pytest.param(2, "dfg", "hi", id="best fit counts free nodes"),
        pytest.param(5, "", "abcde", id="the lowest switch that fits"),
        pytest.param(6, "", "abcdef", id="the fullest branch whole, then the rest"),
        pytest.param(5, "d", "abcef", id="a busy node sends it a level up"),
    ],
)
def test_a_job_goes_under_the_lowest_switch_that_fits(count, busy, nodes):
    assert placed(count, busy) == nodes


def test_without_a_root_no_job_spans_two_leaves():
    leaves = {f"s{n}": f"x{n} y{n}" for n in range(17)}
    names = " ".join(leaves.values()).split()
    queue = [job(n, nodes=2) for n in range(1, 20)]
    decisions = strict(*map(node, names), *queue, job(20, nodes=3), switches=switches(**leaves))
    assert len(decisions.starts) == 17
    assert all(
        first.node.lstrip("xy") == second.node.lstrip("xy")
        for first, second in decisions.starts.values()
    )
    assert decisions.waits[20].code == "never_fits"
    assert (
        "no switch or block of the pool's topology has more than 2" in decisions.waits[20].message
    )


def test_the_reason_says_when_free_nodes_are_too_scattered():
    reason = placed(2, "ac", {"s1": "a b", "s2": "c d"}, "abcd")
    assert (reason.code, sorted(reason.blocked_by)) == ("topology", [100, 101])
    assert reason.message == (
        "2 nodes are free but too scattered: it needs 2 that are connected, and the most is 1, "
        "under s1"
    )


def test_a_node_that_the_topology_lacks_runs_only_jobs_of_one_node():
    assert placed(1, "ab", {"s1": "a b"}, "abz") == "z"
    assert placed(2, "a", {"s1": "a b"}, "abz").code == "topology"


def test_a_node_on_two_leaves_counts_once():
    tree = {"s1": "a b", "s2": "b c", "root": ["s1", "s2"]}
    assert placed(3, "", tree, "abc") == "abc"


def test_a_job_that_needs_two_nodes_takes_nothing_while_one_is_free():
    decisions = strict(node("a"), node("b"), running(1, "a"), job(2, nodes=2), job(3))
    assert list(decisions.starts) == [3]
    assert placed(2, "a", {"s": "a b"}, "ab").message.startswith("1 of 2 nodes could be placed")
