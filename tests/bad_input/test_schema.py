"""Schemathesis calls each operation of the OpenAPI document with good and bad input."""

import random

import hypothesis
import pytest
import schemathesis
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections
from hypothesis import strategies
from schemathesis import GenerationMode, checks

from core.services import tokens
from tests.bad_input import THOROUGH
from tests.bad_input.world import undone

pytestmark = pytest.mark.django_db

ROWS = {
    "arrays": ["array"],
    "dataset-benchmarks": ["benchmark"],
    "dataset-checks": ["check"],
    "discoveries": ["discovery"],
    "groups": ["group"],
    "jobs": ["job", "running", "ended", "lease", "mirrored", "in_slurm", "adopted"],
    "maintenance-windows": ["window"],
    "nodes": ["node"],
    "previews": ["preview"],
    "profile-imports": ["upload"],
    "profiles": ["profile"],
    "quotas": ["quota"],
    "replays": ["replay"],
    "route-checks": ["route_check", "new_check"],
    "shares": ["share"],
    "webhooks": ["webhook"],
    "write-tokens": ["write_token"],
}
NAMES = {
    "clusters": ["lab"],
    "datasets": ["text"],
    "pools": ["farm", "lab", "main", "kube"],
    "topologies": ["hall"],
    "users": ["owner", "newcomer"],
}
NAMED_BY = {"pool": "pools", "topology": "topologies", "dataset": "datasets", "user": "users"}


@pytest.fixture
def schema(world):
    """Served in this process, so that no job that it makes up is ever run."""
    world.owner.is_staff = world.owner.is_superuser = True
    world.owner.save()
    headers = {"Authorization": f"Bearer {tokens.issue(user=world.owner, name='test')}"}
    # They would close the connection that holds the test's transaction.
    edges = (signals.request_started, signals.request_finished)
    for signal in edges:
        signal.disconnect(close_old_connections)
    found = schemathesis.openapi.from_wsgi(
        "/api/schema/?format=json", WSGIHandler(), headers=headers
    )
    found.config.update(headers=headers)
    yield found
    for signal in edges:
        signal.connect(close_old_connections)


def with_real_ids(case, world):
    """Most calls get the ids and names of real rows, or they would all end at a 404 or a 400."""
    chance = random.Random(repr((case.path_parameters, case.query, case.body)))
    if chance.random() < 0.15:
        return case
    kind = case.path.split("/")[3]
    if "id" in case.path_parameters:
        case.path_parameters["id"] = world.ids[chance.choice(ROWS[kind])]
    for parameter in {"name", "username"} & case.path_parameters.keys():
        case.path_parameters[parameter] = chance.choice(NAMES[kind])
    for part in (case.query, *(case.body if isinstance(case.body, list) else [case.body])):
        for field in sorted(NAMED_BY.keys() & part) if isinstance(part, dict) else ():
            if isinstance(part[field], str):
                part[field] = chance.choice(NAMES[NAMED_BY[field]])
    return case


def check(case, world):
    with undone():
        answer = with_real_ids(case, world).call()
    wanted = [checks.not_a_server_error, checks.response_schema_conformance]
    if answer.status_code < 300:
        wanted += [checks.status_code_conformance, checks.content_type_conformance]
    case.validate_response(answer, checks=wanted)


def test_no_call_fails_and_each_answer_is_as_documented(schema, world, subtests):
    checks.load_all_checks()
    for operation in (each.ok() for each in schema.get_all_operations()):
        cases = strategies.one_of(operation.as_strategy(mode) for mode in GenerationMode)

        @hypothesis.given(cases)
        @hypothesis.settings(
            max_examples=THOROUGH or (8 if operation.body else 2),
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        def call(case):
            check(case, world)

        with subtests.test(operation.label):
            call()
