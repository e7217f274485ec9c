import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from shunter.cli import app
from tests.topology.recorded import DATA, TWO_LEAVES

ROOTED = TWO_LEAVES + "SwitchName=top Switches=a,b\n"


def check(text, *options):
    return CliRunner().invoke(app, ["topology", "check", "-", *options], input=text)


@pytest.mark.parametrize(
    ("text", "options", "status", "words"),
    [
        (ROOTED, [], 0, "Route check passed"),
        (TWO_LEAVES, [], 0, ":2: warning: No one switch"),
        (TWO_LEAVES, ["--slurm-version", "25.11.7"], 1, "one message per node for 8 nodes"),
        (TWO_LEAVES, ["--slurm-version", "25.11.7", "--no-route-tree"], 0, "passed"),
        (TWO_LEAVES, ["--tree-width", "1"], 1, "would crash"),
        (ROOTED, ["--nodes", "n[1-9]"], 1, "No switch holds “n9”"),
        ("\ufeff" + ROOTED, [], 1, "byte-order mark"),
        ("SwitchName=a Switches=a", [], 1, "the file cannot be used"),
        ("- topology: t\n  flat: true", [], 0, "give --nodes"),
        ("SwitchName=\x1b[2J Nodes=n[1-2]\nSwitchName=b Nodes=n3", [], 0, "\\x1b[2J: n[1-2]"),
        (ROOTED, ["--slurm-version", "new"], 2, "--slurm-version"),
        (ROOTED, ["--nodes", "n[1"], 2, "--nodes"),
        (ROOTED, ["--nodes", "n[1-8]", "--targets", "n9"], 2, "--targets"),
        (ROOTED, ["--log", __file__], 2, "--log"),
        (ROOTED, ["--log", "/no/such/file"], 2, "--log"),
    ],
)
def test_each_file_gets_its_exit_status_and_message(text, options, status, words):
    result = check(text, *options)
    assert (result.exit_code, words in result.output) == (status, True), result.output


def test_json_output_includes_the_comparison_with_a_log():
    text = (DATA / "slurmctld-route.topology.yaml").read_text()
    answer = json.loads(
        check(text, "--json", f"--log={DATA / 'slurmctld-route-legacy.log'}").stdout
    )
    assert (answer["passed"], answer["kind"], answer["findings"][0]["line"]) == (False, "tree", 11)
    assert (answer["result"]["hops"], answer["result"]["log"]["behaves"]) == (2, "legacy")
    assert [each["code"] for each in answer["result"]["problems"]] == ["logged-fallback"]


def test_it_needs_no_server_no_django_and_no_data_folder(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "shunter", "topology", "check", "-"]
    home = {"SHUNTER_HOME": str(tmp_path / "home"), "PYTHONIOENCODING": "ascii"}
    run = subprocess.run(
        command, input=TWO_LEAVES, env=home, text=True, capture_output=True, check=True
    )
    assert "topology.fabric.routing" in run.stderr
    assert "django" not in run.stderr
    assert not (tmp_path / "home").exists()
