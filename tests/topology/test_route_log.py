import pytest

from tests.topology.recorded import DATA, TWO_LEAVES, cases, each, read
from topology.fabric.route_log import compare, has_splits
from topology.fabric.routing import Network

POC = Network(read((DATA / "slurmctld-route.topology.yaml").read_text(), "node[1-32]"))
LOGS = {v: (DATA / f"slurmctld-route-{v}.log").read_text() for v in ("fixed", "legacy")}


@pytest.mark.parametrize("version", LOGS)
def test_a_whole_log_tells_which_way_the_cluster_behaves(version):
    found = compare(LOGS[version].replace("\n", "\x1b[0m\r\n"), POC)
    assert found["behaves"] == version
    summary = [(split["targets"], split["times"], split["matches"]) for split in found["splits"]]
    assert summary[1:] == [("node[16-31]", 1, version), ("node32", 1, "either")]
    assert sum(times for _, times, _ in summary) == LOGS[version].count("hl=")


@each(cases("route-logs.jsonl"))
@pytest.mark.parametrize("version", LOGS)
def test_each_of_the_tickets_logs_matches_its_version(case, version):
    found = compare("\n".join(case[version]), Network(read(case["topology"], case["nodes"])))
    assert found["behaves"] == (
        "either" if case["id"] in ("disconnected-trunks", "rooted") else version
    )


def test_one_node_splits_do_not_crowd_out_those_that_tell():
    pings = "".join(f"ROUTE: split_hostlist: hl=node1 tree_width {n}\n" for n in range(1, 200))
    assert compare(pings + LOGS["legacy"], POC)["behaves"] == "legacy"


def test_a_log_that_spans_an_upgrade_is_mixed():
    assert compare(LOGS["legacy"] + LOGS["fixed"], POC)["behaves"] == "mixed"


def test_a_split_that_differs_is_shown_with_both_predictions():
    found = compare(LOGS["fixed"].replace(":: node[9-16]", ":: node[9-15]", 1), POC)
    odd = found["splits"][0]
    assert (found["behaves"], odd["line"], odd["matches"]) == ("neither", 1, "neither")
    assert (odd["fixed"]["sublists"][1], odd["legacy"]["fallback"]) == ("node[9-16]", "node[17-32]")


def test_a_log_of_another_cluster_says_so():
    [split, *_] = compare(LOGS["fixed"], Network(read(TWO_LEAVES, "n[1-8]")))["splits"]
    assert "The cluster has no node[1-32]" in split["problem"]


def test_a_log_without_debug_lines_settles_nothing():
    heads = "\n".join(line for line in LOGS["legacy"].split("\n") if "debug" not in line)
    assert compare(heads, POC)["behaves"] == "unknown"
    assert not has_splits("slurmctld version 26.05.3 started")
