import pytest

from topology import tasks
from topology.models import RouteCheck, WhatIf


@pytest.fixture
def work(monkeypatch):
    """Does what the background worker would do with every queued run."""
    # The test's transaction would count as an old connection.
    monkeypatch.setattr("core.services.runs.close_old_connections", lambda: None)

    def work():
        for model, task in ((RouteCheck, tasks.check), (WhatIf, tasks.study)):
            for run in model.objects.filter(state="queued"):
                task(run.pk)

    return work
