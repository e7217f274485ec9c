import pytest

from tests.scheduler.builders import FakeNode
from tests.support.api import Api


@pytest.fixture
def nodes(farm):
    """Two nodes of 8 CPUs, and one of 16 with four GPUs."""
    gpus = {"cpus": 16, "gpus": 4, "reported_labels": ["gpu:a100", "nvme"]}
    return [
        FakeNode(farm, name, **{"cpus": 8, "memory_mb": 16_000, "address": f"{name}.lab"} | more)
        for name, more in (("n1", {}), ("n2", {}), ("n3", gpus))
    ]


@pytest.fixture
def sbatch(nodes, owner):
    def sbatch(*lines, path="jobs/", **fields):
        script = "".join(f"#SBATCH {line}\n" for line in lines) + "true\n"
        return api.post(path, {"pool": "farm", "command": script, "sbatch": {}} | fields)

    api = Api(owner)
    return sbatch
