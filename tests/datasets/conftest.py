import random

import pytest

from tests.support.api import Api

NOISE = random.Random(0).randbytes(20_000)


@pytest.fixture
def file(settings, home, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    settings.SHUNTER_DATASET_ROOTS = [str(root)]
    (root / "corpus").write_bytes(NOISE)
    return root / "corpus"


@pytest.fixture
def api(owner):
    return Api(owner)
