import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.topology.recorded import DATA, TWO_LEAVES, cases, codes, each, names, read, route
from tests.topology.test_routing import as_conf, forests
from topology.fabric import files, orders
from topology.fabric.model import Format
from topology.fabric.routing import CannotRoute, Network

CONFIGS = cases("configs.jsonl")
PUBLIC = os.environ.get("TOPOLOGY_FILES")
"""A folder of other projects' topology files, which are not ours to distribute."""
# Slurm refuses this sound block file only because slurm.conf chose the tree plugin.
NOT_IN_THE_FILE = {"conf-block-under-tree-plugin": "accepted"}
OUR_CODES = {
    "conf-bom": ["byte-order-mark"],
    "conf-scontrol-output": ["scontrol-output"],
    "conf-only-comments": ["empty-file"],
    "conf-block-under-tree-plugin": [],
}
CLEAR_THOUGH_FATAL = {
    *("conf-continuation-indented-list", "conf-bom", "conf-space-after-comma", "conf-unknown-key"),
    *("conf-linkspeed-unit", "conf-scontrol-output", "conf-switchname-not-first", "conf-long-name"),
    *("conf-duplicate-switch", "conf-empty-nodes-value", "conf-empty-switches-value"),
    *("conf-block-under-tree-plugin", "yaml-children-as-list", "yaml-nodes-as-list"),
}


@each(CONFIGS)
def test_it_judges_a_file_as_slurm_does(case):
    # The name matters once: scontrol's output is sound to import, and fatal as a topology.conf.
    document = files.read(case["text"], names(case["nodes"]), filename=f"topology.{case['format']}")
    errors, warnings = codes(document, "error"), codes(document, "warning")
    verdict = "fatal" if errors else "warned" if warnings else "accepted"
    assert verdict == NOT_IN_THE_FILE.get(case["id"], case["verdict"])
    assert set(errors or warnings) == set(OUR_CODES.get(case["id"], case["problems"]))
    assert bool(document.topologies) == (
        case["verdict"] != "fatal" or case["id"] in CLEAR_THOUGH_FATAL
    )
    if case["kind"]:
        assert document.in_effect.kind == case["kind"]
    if case.get("switches"):
        forest = Network(document).forest
        assert [
            (s.name, forest.levels[n], orders.folded(forest.nodes_below([n])), list(s.children))
            for n, s in enumerate(forest.switches)
        ] == [
            (s["name"], s["level"], s["nodes"], list(dict.fromkeys(s["children"])))
            for s in case["switches"]
        ]


def test_all_65_recorded_verdicts_are_tried():
    assert len(CONFIGS) == 65


def test_scontrols_output_means_the_same_as_its_file():
    printed = read("$ scontrol show topology\n" + (DATA / "scontrol-show-topology.txt").read_text())
    source = read((DATA / "slurmctld-route.topology.yaml").read_text())
    assert (printed.format, printed.has_errors) == ("scontrol", False)
    assert printed.in_effect.groups == source.in_effect.groups


def test_every_finding_comes_at_once_with_its_line():
    document = read(
        "# hall\nSwitchName=s1 \\\n Nodes=n[1-4] Rack=3\nSwitchName=root Switches=s1,s2\n"
        "SwitchName=s3 Nodes=n[9-5]\nSwitchName=s4 Node=n7\n"
    )
    found = [(f.line, f.code) for f in document.findings]
    assert found == [
        (2, "unknown-key"),
        (4, "unknown-child"),
        (5, "bad-hostlist"),
        (6, "unknown-key"),
    ]
    assert "“s2”" in document.findings[1].message
    assert "Did you mean Nodes?" in document.findings[3].message
    assert not document.topologies


def test_a_shared_node_and_a_lost_prefix_are_both_reported():
    document = read(
        "SwitchName=a Nodes=lab-n[001-016],n[019-020]\nSwitchName=b Nodes=lab-n[016-018]\n"
        "SwitchName=top Switches=a,b\n"
    )
    lost, shared = document.findings
    assert (lost[:3], shared[:3]) == (
        ("note", "lost-prefix", 1),
        ("warning", "multi-homed-node", 2),
    )
    assert (
        "“n[019-020]” looks as if it lost its prefix. Did you mean “lab-n[019-020]”?"
        in lost.message
    )
    assert document.topologies


@pytest.mark.parametrize(
    ("text", "note", "line"),
    [
        ("SwitchName=a Nodes=node1,2,3", "lost-prefix", 1),
        ("SwitchName=a Nodes=r1n[01-16],n[19-20]", "lost-prefix", 1),
        ("SwitchName=a Nodes='n[1-2]'", "odd-name", 1),
        ("SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n[1-3]", "dual-rail-chain", 2),
        (TWO_LEAVES, "width-crash", 1),
        ('SwitchName="a Nodes=n1"', "empty", 1),
        ("- topology: t\n  flat: true\n  Cluster_Default: true", "ignored-key", 3),
        ("- {topology: a, flat: true}\n- {topology: b, flat: true}", "no-default", 1),
        ("- topology: &n t\n  ring: {rings: [{ring: *n}]}", "alias", 2),
    ],
)
def test_what_slurm_is_silent_about_is_a_note(text, note, line):
    assert ("note", note, line) in [finding[:3] for finding in read(text).findings]


def test_nodes_of_another_topology_count_as_the_cluster():
    tree = "- {topology: t, tree: {switches: [{switch: s, nodes: n1}]}}\n"
    block = "- {topology: b, block: {blocks: [{block: b, nodes: g1}]}}\n"
    assert "node-under-no-switch" in codes(read(tree + block), "warning")


def test_many_findings_of_one_kind_do_not_hide_another():
    pairs = "".join(f"SwitchName={r}{n} Nodes=r{n}n[1-3]\n" for n in range(600) for r in "ab")
    assert {"no-common-root", "more"} <= set(codes(read(pairs)))


def test_a_torus_with_regions_survives_export():
    torus = "{name: t, dims: {x: 2}, nodes: n1, regions: [{anchor: {x: 1}, nodes: n2}]}"
    document = read(f"- topology: c\n  torus3d: {{toruses: [{torus}]}}")
    assert read(files.export(document, Format.YAML)).nodes() == ["n1", "n2"]


def test_a_correct_file_has_no_finding():
    assert codes(read("SwitchName=a Nodes=cn[1-4],n[1-2],gpu-a1\nSwitchName=top Switches=a")) == []


def test_yaml_names_stay_text():
    text = "- topology: no\n  tree:\n    switches:\n      - {switch: 007, nodes: 1e3}\n"
    [topology] = read(files.export(read(text), Format.YAML)).topologies
    assert (topology.name, topology.groups[0].name, topology.groups[0].nodes) == (
        "no",
        "007",
        ("1e3",),
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_imported_with_an_error(encoding):
    document = read(files.decode(TWO_LEAVES.replace("\n", "\r\n").encode(encoding)))
    assert codes(document, "error") == ["byte-order-mark"]
    assert document.topologies == read(TWO_LEAVES).topologies


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SwitchName=s Nodes=n[1-60000]x[1-60000]", "limit of 262,144"),
        ("".join(f"SwitchName=s{n} Nodes=r{n}n[1-65536]\n" for n in range(99)), "limit of 262,144"),
        (f"SwitchName=s Nodes={'n' * 10**6}[1-65536]", "over 255 characters"),
        (BOMB, "aliases written out"),
        (f"a: &a {'x' * 9999}\nb: &b [{'*a,' * 99}]\nc: [{'*b,' * 99}]", "aliases written out"),
        (f"a: &a {'[' * 20}{']' * 20}\nb: {'[' * 20}*a{']' * 20}", "levels deep"),
        (f"SwitchName=s Nodes=n[1-65536]{'x1' * 120}", "add up to over"),
        ("[" * 100_000, "nest"),
        ("- &a [*a]", "No finished anchor"),
        ("oops\n" * 100_000, "Reading stopped"),
        ("Include /etc/slurm/more.conf", "cannot see the included file"),
        (TWO_LEAVES + "BlockName=c Nodes=n9", "mixes tree and block"),
        (TWO_LEAVES.replace("\n", "\r"), "carriage return"),
        (TWO_LEAVES.replace(" ", "\xa0"), "looks like a space"),
    ],
    ids=lambda value: value[:20],
)
def test_a_hopeless_file_gets_a_clear_refusal(text, words):
    document = read(text)
    assert not document.topologies
    assert any(words in finding.message for finding in document.findings)


@pytest.mark.parametrize(
    ("name", "kind", "groups", "nodes"),
    [
        ("generated-tree.conf", "tree", 6, 16),
        ("uuid-blocks.conf", "block", 4, 72),
        ("three-tiers.conf", "tree", 19, 96),
        ("uneven-10000.conf", "tree", 528, 10_000),
        ("three-kinds.yaml", "tree", 3, 4),
        ("fabric-listing-cyclic.conf", None, None, None),
    ],
)
@pytest.mark.skipif(not PUBLIC, reason="TOPOLOGY_FILES names no folder")
def test_other_projects_files_are_read_and_routed(name, kind, groups, nodes):
    document = read(text := Path(PUBLIC, name).read_text())
    if kind is None:
        assert ("cycle" in codes(document), document.topologies) == (True, [])
        return
    found = document.in_effect
    assert (found.kind, len(found.groups), len(document.nodes())) == (kind, groups, nodes)
    assert not document.has_errors
    assert route(text).passed


@each([case for case in CONFIGS if case["kind"] or case["id"] in CLEAR_THOUGH_FATAL])
def test_a_recorded_file_survives_export_as_yaml(case):
    document = read(case["text"])
    again = read(files.export(document, Format.YAML))
    assert again.topologies == document.topologies
    assert set(codes(again, "error")) <= {"name-too-long"}


@given(forests(), st.permutations([Format.CONF, Format.YAML]))
def test_export_and_import_round_trip(forest, formats):
    document = original = read(as_conf(forest[1]))
    for form in formats:
        document = read(files.export(document, form))
        assert (document.format, document.topologies) == (form, original.topologies)


def test_conf_keeps_link_speeds_and_block_sizes():
    for text in (
        'SwitchName="a \\#1" Nodes=n[1-4] LinkSpeed=200\n',
        "BlockName=b Nodes=n1\nBlockSizes=1,2\n",
    ):
        assert files.export(read(text), Format.CONF) == text


@pytest.mark.parametrize("body", ["flat: true", 'tree: {switches: [{switch: "a\\nb"}]}'])
def test_what_conf_cannot_hold_is_refused(body):
    with pytest.raises(files.CannotExport):
        files.export(read(f"- topology: t\n  {body}"), Format.CONF)


@st.composite
def damaged_files(draw):
    text = draw(st.sampled_from([case["text"] for case in CONFIGS]))
    scraps = (
        st.sampled_from([*"[]{}:,-=\"'\\#\n\t &*!0", "null", "- ", "nodes: ", "Nodes=", ""])
        | st.text()
    )
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(scraps) + text[at + draw(st.integers(0, 12)) :]
    return text


@settings(max_examples=500)
@given(damaged_files() | st.text())
def test_any_text_gives_a_topology_or_findings(text):
    document = read(text)
    assert document.topologies or document.has_errors
    assert all(1 <= f.line <= len(text.splitlines()) + 2 and f.message for f in document.findings)
    if document.topologies and document.nodes():
        assert route(text).reaches_each_once
    elif document.topologies:
        with pytest.raises(CannotRoute):
            route(text)
