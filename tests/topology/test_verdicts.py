"""A check does not look passed when the cluster's own log says otherwise."""

import pytest

from tests.topology.recorded import DATA, TWO_LEAVES
from topology import services
from topology.fabric import files
from topology.fabric.model import Format
from topology.models import RouteCheck

NETWORK = (DATA / "slurmctld-route.topology.yaml").read_text()
LEGACY, FIXED = ((DATA / f"slurmctld-route-{n}.log").read_text() for n in ("legacy", "fixed"))
OTHER_NETWORK = "SwitchName=one Nodes=node[1-32]"


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("text", "log", "passed", "badge"),
    [
        (NETWORK, FIXED, True, '"badge passed">Passed<'),
        (NETWORK, LEGACY, False, '"badge failed">Did not pass<'),
        (NETWORK, FIXED + LEGACY, False, '"badge failed">Did not pass<'),
        (OTHER_NETWORK, LEGACY, False, '"badge failed">Did not pass<'),
        (OTHER_NETWORK, FIXED, True, '"badge warning">The log differs<'),
    ],
    ids=["fixed", "legacy", "mixed", "a fallback in another network", "another network"],
)
def test_the_log_counts_in_the_verdict(owner, browse, work, text, log, passed, badge):
    revision = services.import_file(by=owner, name="hall", text=text)
    check = services.start_check(revision, by=owner, log=log)
    work()
    check.refresh_from_db()
    assert (check.passed, check.result["passed"]) == (passed, passed)
    assert check.summary.startswith("The log shows") != passed
    for path in (check.get_absolute_url(), "/topologies/hall/", "/topologies/"):
        assert badge in browse(owner).get(path).text, path


@pytest.mark.django_db
def test_a_check_stored_as_passed_beside_a_legacy_log_is_not_shown_as_passed(owner, browse, work):
    revision = services.import_file(by=owner, name="hall", text=NETWORK)
    check = services.start_check(revision, by=owner, log=LEGACY)
    work()
    RouteCheck.objects.update(passed=True)
    assert "The log differs" in browse(owner).get(check.get_absolute_url()).text


def test_options_under_flat_are_read_and_exported():
    document = files.read((DATA / "flat-with-options.yaml").read_text())
    assert (document.in_effect.kind, document.has_errors) == ("flat", False)
    assert "flat:\n    alpha_step_rank: true" in files.export(document, Format.YAML)


def test_a_misspelt_option_under_flat_is_named():
    findings = files.read("- topology: t\n  flat:\n    alpha_step_ranks: true\n").findings
    assert "Did you mean alpha_step_rank?" in findings[-1].message


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ((DATA / "fenced.yaml").read_text(), 1),
        (f"Here is the file:\r\n\r\n  ```\r\n{TWO_LEAVES}```", 3),
        (f"~~~conf\n{TWO_LEAVES}~~~\n", 1),
        ("- topology: t\n  flat: true\n```\n", 3),
    ],
    ids=["yaml", "after prose", "tildes", "only the closing one"],
)
def test_a_markdown_fence_is_named(text, line):
    document = files.read(text)
    [finding] = document.findings
    assert (document.topologies, finding.line) == ([], line)
    assert "Markdown code fence" in finding.message


@pytest.mark.django_db
def test_a_revision_is_checked_for_the_same_cluster_as_the_one_before(owner):
    own = {"slurm_version": "22.05.8", "tree_width": 50, "route_tree": False}
    first = services.import_file(by=owner, name="hall", text=NETWORK, check=own)
    services.start_check(first, by=owner, tree_width=2)
    revised = services.import_file(by=owner, name="hall", text=OTHER_NETWORK)
    assert revised.checks.values(*own).get() == own
