"""A job's link and metadata: what was typed, over what the CI system's variables say."""

import re
from collections.abc import Mapping, Sequence
from string import Template
from urllib.parse import quote

from shunter.client import Client
from shunter.client.shapes import Job, JobFields
from shunter.errors import BadInput, Refused

MAX_VALUE_LENGTH = 500
KEYS = ("project", "pipeline", "run", "branch", "commit")
# The variable that gives a system away, its name, its run's address, and the variables for KEYS.
SYSTEMS = (
    (
        "GITHUB_ACTIONS",
        "GitHub Actions",
        "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID",
        "GITHUB_REPOSITORY GITHUB_WORKFLOW GITHUB_RUN_ID GITHUB_REF_NAME GITHUB_SHA",
    ),
    (
        "GITLAB_CI",
        "GitLab",
        "$CI_JOB_URL",
        "CI_PROJECT_PATH CI_JOB_NAME CI_PIPELINE_ID CI_COMMIT_REF_NAME CI_COMMIT_SHA",
    ),
    ("JENKINS_URL", "Jenkins", "$BUILD_URL", "- JOB_NAME BUILD_NUMBER GIT_BRANCH GIT_COMMIT"),
    (
        "BUILDKITE",
        "Buildkite",
        "$BUILDKITE_BUILD_URL",
        "- BUILDKITE_PIPELINE_SLUG BUILDKITE_BUILD_NUMBER BUILDKITE_BRANCH BUILDKITE_COMMIT",
    ),
    (
        "CIRCLECI",
        "CircleCI",
        "$CIRCLE_BUILD_URL",
        "CIRCLE_PROJECT_REPONAME CIRCLE_JOB CIRCLE_BUILD_NUM CIRCLE_BRANCH CIRCLE_SHA1",
    ),
    (
        "TF_BUILD",
        "Azure Pipelines",
        "$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECT/_build/results?buildId=$BUILD_BUILDID",
        "SYSTEM_TEAMPROJECT BUILD_DEFINITIONNAME BUILD_BUILDID BUILD_SOURCEBRANCH "
        "BUILD_SOURCEVERSION",
    ),
    ("ARGO_NODE_ID", "Argo Workflows", "", "- ARGO_WORKFLOW_NAME ARGO_NODE_ID - -"),
)


def typed(link: str | None, pairs: Sequence[str] | None) -> JobFields:
    """Turn `--link` and `--meta` into fields."""
    fields = JobFields() if link is None else JobFields(link=link)
    if bare := [each for each in pairs or () if "=" not in each]:
        raise BadInput(f"--meta: Write {bare[0][:50]!r} as KEY=VALUE.")
    if pairs:
        fields["metadata"] = {k: value for k, _, value in (each.partition("=") for each in pairs)}
    return fields


def from_ci(environ: Mapping[str, str]) -> JobFields:
    """Return what the variables say of the pipeline's run, less whatever is unfit to show."""
    for marker, system, address, variables in SYSTEMS:
        if environ.get(marker):
            values = {k: environ.get(v, "") for k, v in zip(KEYS, variables.split(), strict=True)}
            shown = {k: v[:MAX_VALUE_LENGTH] for k, v in values.items() if v and v.isprintable()}
            return JobFields(metadata={"ci": system} | shown) | _link(address, environ)
    return JobFields()


def submit(client: Client, job: JobFields, found: JobFields, *, key: str) -> Job:
    """Submit the job with what was found, or without it if the server refuses that."""
    both = found | job
    if "metadata" in found:
        both["metadata"] = (found["metadata"] or {}) | (job.get("metadata") or {})
    try:
        return client.submit(key=key, **both)
    except Refused as refusal:
        if not refusal.faults.keys() & found.keys():
            raise
    return client.submit(key=key, **job)


def _link(address: str, environ: Mapping[str, str]) -> JobFields:
    try:
        link = quote(Template(address).substitute(environ), safe="%/:?#[]@!$&'()*+,;=")
    except (KeyError, UnicodeError):
        return JobFields()
    # An address with an @ before its path has a password in it, and everyone can read a link.
    return JobFields(link=link) if re.match(r"https?://[^/@]+(/|$)", link) else JobFields()
