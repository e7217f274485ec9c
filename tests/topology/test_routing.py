import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.topology.recorded import TWO_LEAVES, cases, each, names, read, route
from topology.fabric import orders
from topology.fabric.relay_tree import RelayTree
from topology.fabric.repair import repair
from topology.fabric.report import report
from topology.fabric.routing import CannotRoute, Network, Route
from topology.fabric.split import Rules, has_fix

ROUTES = cases("routes.jsonl")


def recorded_messages(tree):
    senders, found = [None], []
    for token in re.findall(r"[()]|[^(),]+", tree):
        if token == "(":
            senders.append(found[-1][0])
        elif token == ")":
            senders.pop()
        else:
            found.append((token, senders[-1], len(senders)))
    return found


@each(ROUTES)
def test_it_routes_as_slurm_does_before_and_after_the_fix(case):
    for version in ("fixed", "legacy"):
        rules = {key: case[key] for key in ("tree_width", "route_tree")}
        found = route(
            case["topology"], case["nodes"], case["targets"], fixed=version == "fixed", **rules
        )
        ours, slurms = report(found), case[version]
        assert [[s["switch"], s["nodes"]] for s in ours["sublists"]] == slurms["sublists"]
        assert all(ours[key] == slurms[key] for key in ("fallback", "depth", "hops"))
        assert found.reaches_each_once
        if slurms["tree"]:
            expected = RelayTree((*m, None, False) for m in recorded_messages(slurms["tree"]))
            assert RelayTree(found.messages).sent_by == expected.sent_by


def test_all_300_recorded_routes_are_tried():
    assert len(ROUTES) == 300


def test_natural_order_and_list_order_sort_names_differently():
    some = ["n10", "n2", "gpu1", "gpu-a1", "n02", "n010"]
    assert sorted(some, key=orders.natural_key) == ["gpu-a1", "gpu1", "n010", "n02", "n2", "n10"]
    assert sorted(some, key=orders.list_key) == ["gpu1", "gpu-a1", "n2", "n02", "n10", "n010"]


@pytest.mark.parametrize(
    ("version", "fixed"),
    [
        ("26.05.2", True),
        ("26.05.10-1", True),
        ("26.11", True),
        ("26.05.1", False),
        ("25.11.7", False),
    ],
)
def test_versions_from_26_05_2_have_the_fix(version, fixed):
    assert has_fix(version) is fixed


@pytest.mark.parametrize("version", ["26.05", "latest", "", "26"])
def test_a_version_that_does_not_settle_it_is_refused(version):
    with pytest.raises(ValueError, match="whole version"):
        has_fix(version)


def test_seventeen_leaves_with_no_root_fall_back_only_before_the_fix():
    text = "".join(f"SwitchName=s{n} Nodes=r{n}n[1-4]\n" for n in range(17))
    assert [(f.severity, f.code) for f in read(text).findings if f.severity != "note"] == [
        ("warning", "no-common-root")
    ]
    after, before = report(route(text)), report(route(text, fixed=False))
    assert (after["controller_messages"], after["passed"]) == (17, True)
    assert (before["controller_messages"], before["passed"]) == (68, False)


def test_a_fallback_at_a_relay_alone_fails_the_check():
    text = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b\n"
    result = report(route(text + "SwitchName=rail Nodes=n[2-4]", fixed=False))
    assert (result["fallback"], result["relay_fallback"], result["passed"]) == ("", "n[2-4]", False)


def test_a_width_of_one_crashes_the_relays_of_unmerged_leaves():
    result = report(route(TWO_LEAVES, tree_width=1))
    assert (result["depth"], result["crashing"], result["passed"]) == (0, "n[1,5]", False)
    assert not route(TWO_LEAVES, tree_width=1, fixed=False).crashing
    assert route(TWO_LEAVES + "SwitchName=top Switches=a,b", tree_width=1).passed


@pytest.mark.parametrize(
    "wrong", [lambda m: m[:-1], lambda m: [*m[:-1], m[0]]], ids=["lost", "doubled"]
)
def test_a_target_that_is_not_reached_exactly_once_fails_the_check(wrong):
    good = route(TWO_LEAVES)
    result = report(Route(good.targets, good.first_hop, wrong(good.messages), []))
    assert (result["passed"], result["problems"][0]["code"]) == (False, "delivery")


def test_a_target_outside_the_cluster_is_refused_and_without_a_cluster_it_falls_back():
    with pytest.raises(CannotRoute, match="has no n9"):
        route(TWO_LEAVES, "n[1-8]", "n[1-9]")
    assert report(route(TWO_LEAVES, targets="n[1-9]"))["fallback"] == "n9"


def test_a_long_dual_rail_chain_is_planned_once(monkeypatch):
    monkeypatch.setattr("topology.fabric.routing.BASE_STEPS", 100)
    monkeypatch.setattr("topology.fabric.routing.STEPS_PER_LINK", 0)
    assert route("SwitchName=a Nodes=n[1-20000]\nSwitchName=b Nodes=n[1-20000]").hops == 20_000


@pytest.mark.parametrize(
    "above",
    [
        "SwitchName=A Switches=a[0-999]\nSwitchName=B Switches=b[0-999]\nSwitchName=t Switches=A,B",
        "".join(f"SwitchName={r}s{n} Switches={r}[0-999]\n" for r in "ab" for n in range(3))
        + "SwitchName=t Switches=as[0-2],bs[0-2]",
        "SwitchName=eth Nodes=n[0-3999]",
    ],
    ids=["two trees", "two planes of spines", "a leaf for all"],
)
def test_a_chain_over_many_dual_rail_leaves_takes_linear_work(above, monkeypatch):
    monkeypatch.setattr("topology.fabric.routing.BASE_STEPS", 0)
    monkeypatch.setattr("topology.fabric.routing.STEPS_PER_LINK", 10)
    rails = (f"\nSwitchName={r}{n} Nodes=n[{4 * n}-{4 * n + 3}]" for r in "ab" for n in range(1000))
    assert route(above + "".join(rails)).hops == 4000


def test_a_chain_of_5000_switches_gets_a_result():
    chain = "".join(f"SwitchName=s{n} Switches=s{n - 1}\n" for n in range(1, 5000))
    assert route(TWO_LEAVES + "SwitchName=s0 Switches=a,b\n" + chain).passed


def test_a_binary_tree_of_twelve_levels_gets_a_result():
    upper = [f"SwitchName=s{n} Switches=s{2 * n},s{2 * n + 1}" for n in range(1, 4096)]
    leaves = [f"SwitchName=s{n} Nodes=n{n}" for n in range(4096, 8192)]
    assert route("\n".join(upper + leaves)).passed


def test_5000_levels_with_a_leaf_on_each_get_a_clear_refusal():
    levels = (
        f"SwitchName=s{n} Switches=s{n - 1},l{n}\nSwitchName=l{n} Nodes=n{n}\n"
        for n in range(1, 5000)
    )
    with pytest.raises(CannotRoute, match="nest too deeply"):
        route("SwitchName=s0 Nodes=n0\n" + "".join(levels))


def test_a_failed_relay_or_switch_affects_the_nodes_behind_it():
    text = TWO_LEAVES + "SwitchName=p Switches=a,b\nSwitchName=q Switches=a\n"
    tree, forest = RelayTree(route(text, tree_width=2).messages), Network(read(text)).forest
    assert (tree.behind(["n1"]), tree.behind(["n2"])) == ({"n2", "n3", "n4"}, {"n3"})
    assert tree.path_to("n3") == ["n1", "n2", "n3"]
    cut_off = {name: orders.folded(forest.cut_off_by(n)) for name, n in forest.number.items()}
    assert cut_off == {"a": "n[1-4]", "b": "n[5-8]", "p": "n[5-8]", "q": ""}


def test_a_repaired_conf_keeps_its_comments_and_gains_a_root_and_a_leaf():
    text = "# hall A\n" + TWO_LEAVES.replace("=a", "=root")
    mended = repair(text, Network(read(text, "n[1-9]")), names("n[1-9]"), Rules())
    added = "SwitchName=unswitched Nodes=n9\nSwitchName=root2 Switches=root,b,unswitched\n"
    assert mended["text"] == f"{text}\n{added}"


def test_every_repaired_file_routes_cleanly_and_none_is_offered_that_does_not():
    offered = refused = 0
    for case in (c for c in ROUTES if c["legacy"]["fallback"] and c["legacy"]["tree"]):
        network, width = Network(read(case["topology"], case["nodes"])), case["tree_width"]
        mended = repair(case["topology"], network, names(case["targets"]), Rules(width))
        offered, refused = offered + bool(mended), refused + (not mended)
        for fixed in (True, False) if mended else ():
            assert route(mended["text"], case["nodes"], tree_width=width, fixed=fixed).passed
    assert offered > 50 > refused


def test_no_repaired_file_is_offered_if_it_would_still_fail(monkeypatch):
    monkeypatch.setattr(
        "topology.fabric.repair._with_groups", lambda added, text, _: ("conf", text)
    )
    assert repair(TWO_LEAVES, Network(read(TWO_LEAVES)), names("n[1-8]"), Rules()) is None


@st.composite
def forests(draw):
    """Any switches without a cycle, in any order, over some of a cluster in any order."""
    cluster = draw(st.permutations(names("n[1-12],g-[08-11],g[1-3]x")))
    leaves = draw(st.lists(st.lists(st.sampled_from(cluster), unique=True), min_size=1, max_size=6))
    if draw(st.booleans()):  # Dual rail: every node is also under a second leaf.
        cuts = [0, *sorted(draw(st.lists(st.integers(0, len(cluster)), max_size=3))), None]
        leaves = [cluster[a:b] for a, b in pairwise(cuts)]
        leaves += draw(st.sampled_from([leaves, [cluster]]))
    switches = {f"s{n}": ("Nodes", nodes) for n, nodes in enumerate(leaves)}
    for _ in range(draw(st.integers(0, 6))):
        children = draw(st.lists(st.sampled_from(list(switches)), unique=True, min_size=1))
        switches[f"s{len(switches)}"] = ("Switches", children)
    return cluster, dict(draw(st.permutations(list(switches.items()))))


def as_conf(switches):
    return "".join(
        f"SwitchName={name} " + f"{key}={','.join(items)}" * bool(items) + "\n"
        for name, (key, items) in switches.items()
    )


def reference_split(switches, targets, table, width, fixed):
    """One split, as docs/topology.md words it, with no thought for speed."""
    targets = sorted(targets, key=orders.list_key)
    kids = {s: items if key == "Switches" else [] for s, (key, items) in switches.items()}

    def below(s):
        return {d for child in kids[s] for d in (child, *below(child))}

    def holds(s):
        return [
            n for n in table if n in targets and any(n in switches[d][1] for d in {s, *below(s)})
        ]

    def level(s):
        return 1 + max(map(level, kids[s]), default=-1)

    selected = {s for s in switches if not kids[s] and holds(s)}
    if len(targets) == 1 or (len(selected) == 1 and len(holds(*selected)) == len(targets)):
        count, rest = min(len(targets), width), iter(targets)
        sizes = [len(targets) // count + (n < len(targets) % count) for n in range(count)]
        return [[next(rest) for _ in range(size)] for size in sizes]
    for s in sorted(switches, key=level):
        if len(selected & below(s)) > 1:
            selected = (selected - below(s)) | {s}
    sublists = []
    for part in (p for s in switches if s in selected for p in kids[s] or [s] * fixed):
        sublists.append([n for n in holds(part) if not any(n in taken for taken in sublists)])
    sublists += [[n] for n in table if n in targets and not any(n in taken for taken in sublists)]
    return list(filter(None, sublists))


@settings(max_examples=300)
@given(forests(), st.integers(1, 4), st.booleans(), st.data())
def test_any_forest_delivers_exactly_once_and_as_the_docs_say(forest, width, fixed, data):
    cluster, switches = forest
    targets = data.draw(st.sets(st.sampled_from(cluster), min_size=1))
    found = route(
        as_conf(switches), ",".join(cluster), ",".join(targets), tree_width=width, fixed=fixed
    )
    assert sorted(message.node for message in found.messages) == sorted(targets)

    expected, pending = {}, [(None, targets)]
    for sender, rest in pending:
        table = cluster if sender else sorted(cluster, key=orders.natural_key)
        for relay, *further in reference_split(switches, rest, table, width, fixed):
            expected[relay] = sender
            pending += [(relay, further)] if further else []
    assert {message.node: message.sender for message in found.messages} == expected
