import tempfile
from pathlib import Path

import pytest

from tests.slurm_scripts.lab import Lab


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.cancel_all()


@pytest.fixture
def work(lab):
    """A folder that every node has."""
    return Path(tempfile.mkdtemp(dir=lab.public))
