import pytest

from topology import tasks
from topology.models import RouteCheck, WhatIf


@pytest.fixture
def work():
    """Does what the background worker would do with every queued run."""

    def work():
        for model, task in ((RouteCheck, tasks.check), (WhatIf, tasks.study)):
            for run in model.objects.filter(state="queued"):
                task(run.pk)

    return work
