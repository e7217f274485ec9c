"""All that the release offered is still offered."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.release import openapi
from tests.release.comparison import assert_nothing_lost
from tests.support.revisions import ROOT, WORKING_TREE
from tests.support.service import clean_environment

pytestmark = pytest.mark.xdist_group("interface")
VARIABLE = r"\b(?:SHUNTER|INFLUXDB|DATABASE|REDIS)_[A-Z_]*[A-Z]\b"
PACKAGES = ("config", "core", "datasets", "profiling", "scheduler", "shunter", "topology")
PACKAGES += ("accounts", "notifications")


def describe(installation, home):
    command = [installation.python, "-P", Path(__file__).with_name("describe.py")]
    environment = clean_environment() | {"SHUNTER_HOME": str(home)}
    described = json.loads(subprocess.check_output(command, env=environment, cwd="/"))
    assert {Path(file).parents[1] for file in described["files"]} == {installation.source}
    return described


@pytest.fixture(scope="module")
def old(release, tmp_path_factory):
    return describe(release, tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return describe(WORKING_TREE, tmp_path_factory.mktemp("new"))


def variables_in(source, *patterns):
    files = [file for pattern in patterns for file in source.glob(pattern)]
    return {name for file in files for name in re.findall(VARIABLE, file.read_text())}


def test_every_route_parameter_and_field_of_the_api_is_kept(old, new):
    assert_nothing_lost(openapi.operations(old["openapi"]), openapi.operations(new["openapi"]))


@pytest.mark.parametrize("part", ["pages", "commands", "management commands"])
def test_every_page_command_and_flag_is_kept(old, new, part):
    assert_nothing_lost(old[part], new[part])


def test_every_public_name_field_and_signature_in_python_is_kept(old, new):
    assert all(old["modules"].values())
    assert_nothing_lost(old["modules"], new["modules"])


def test_every_documented_variable_is_still_documented_and_used(release):
    code = [f"{package}/**/*.py" for package in PACKAGES]
    documented = variables_in(release.source, "docs/*.md")
    assert "SHUNTER_TICK_S" in documented
    assert documented - variables_in(ROOT, "docs/*.md") == set()
    assert (documented & variables_in(release.source, *code)) - variables_in(ROOT, *code) == set()


def test_the_server_still_reads_every_setting_and_keeps_its_default(release, old, new):
    settings = variables_in(release.source, "docs/settings.md") & set(old["variables"])
    assert "SHUNTER_TICK_S" in settings
    assert settings - set(new["variables"]) == set()
    assert_nothing_lost(old["defaults"], new["defaults"])


def test_released_migrations_are_unchanged(release):
    released = [f.relative_to(release.source) for f in release.source.glob("*/migrations/0*.py")]
    assert released
    for file in released:
        assert (ROOT / file).read_bytes() == (release.source / file).read_bytes(), file
