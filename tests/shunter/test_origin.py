"""A job's link and metadata, from a CI system's variables."""

import pytest

from scheduler.models.validators import validate_link, validate_pairs
from shunter.cli.jobs import origin
from shunter.errors import BadInput, Refused

GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": "https://git.example.com"}
GITHUB |= {"GITHUB_REPOSITORY": "lab/fw", "GITHUB_RUN_ID": "7"}
AZURE = {"TF_BUILD": "True", "SYSTEM_COLLECTIONURI": "https://dev.example.com/lab/"}
AZURE |= {"SYSTEM_TEAMPROJECT": "Our fw", "BUILD_BUILDID": "7"}


@pytest.mark.parametrize(
    ("variables", "link"),
    [
        (GITHUB, "https://git.example.com/lab/fw/actions/runs/7"),
        (AZURE, "https://dev.example.com/lab/Our%20fw/_build/results?buildId=7"),
        ({"JENKINS_URL": "x", "BUILD_URL": "http://ci:80/a%20b/7/"}, "http://ci:80/a%20b/7/"),
        ({"JENKINS_URL": "x", "BUILD_URL": "http://me:secret@ci/7/"}, None),
        ({"GITLAB_CI": "true", "CI_JOB_URL": "\udcff", "CI_JOB_NAME": "a\nb"}, None),
        ({"CIRCLECI": "true", "CIRCLE_BRANCH": "x" * 900}, None),
        ({"ARGO_NODE_ID": "soak-1"}, None),
    ],
)
def test_what_is_found_is_what_the_server_takes(variables, link):
    found = origin.from_ci(variables)
    assert found.get("link") == link
    validate_pairs(found["metadata"])
    validate_link(link or "http://ci")


class Server:
    def __init__(self, unknown=()):
        self.unknown = unknown

    def submit(self, key, **fields):
        if faults := {name: "There is no such field." for name in self.unknown if name in fields}:
            raise Refused("No.", 400, faults)
        return fields


def test_what_was_typed_wins():
    typed = origin.typed("", ["run=mine", "query=a=b"])
    assert origin.submit(Server(), typed, origin.from_ci(GITHUB), key="") == {
        "link": "",
        "metadata": {"ci": "GitHub Actions", "project": "lab/fw", "run": "mine", "query": "a=b"},
    }
    with pytest.raises(BadInput, match="KEY=VALUE"):
        origin.typed(None, ["run"])


def test_an_older_server_refuses_only_what_was_typed():
    older, found = Server(unknown=("link", "metadata")), origin.from_ci(GITHUB)
    assert origin.submit(older, {"name": "x"}, found, key="") == {"name": "x"}
    with pytest.raises(Refused):
        origin.submit(older, {"link": "http://ci"}, found, key="")
