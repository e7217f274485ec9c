"""Shunter works without RETURNING, which the SQLite 3.34 of RHEL 9 and Rocky 9 lacks."""

import pytest
from django.db import connection

from scheduler.models import Pool
from scheduler.services import cycles
from tests.support.api import Api

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="is about SQLite")


@pytest.fixture
def sqlite_3_34(db, monkeypatch):
    """Django acts as it does on that version, and a statement with RETURNING fails."""

    def refuse_returning(execute, statement, *arguments):
        assert " RETURNING " not in statement
        return execute(statement, *arguments)

    monkeypatch.setattr(connection.features, "can_return_columns_from_insert", False)
    with connection.execute_wrapper(refuse_returning):
        yield


def test_jobs_are_submitted_started_and_explained(sqlite_3_34, admin):
    api, job = Api(admin), {"pool": "lab"}
    api.post("pools/", {"name": "lab", "executor": "lease"})
    assert api.post("nodes/", {"pool": "lab", "name": "n[1-2]", "cpus": 1}).status_code == 201
    assert api.post("jobs/", [job | {"array": 3}, job | {"held": True}]).status_code == 201
    cycles.run(Pool.objects.get().pk)

    jobs = api.get("jobs/?sort=id").json()["results"]
    assert [each["state"] for each in jobs] == ["running", "running", "queued", "queued"]
    assert [each["reason"]["code"] for each in jobs[2:]] == ["resources", "held"]
