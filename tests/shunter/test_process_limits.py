import resource

import pytest

from shunter.common import process_limits


@pytest.mark.parametrize("infinity", [-1, 2**64 - 1], ids=["Python 3.11", "Python 3.15"])
def test_no_limit_travels_as_minus_one_however_python_writes_it(monkeypatch, infinity):
    applied = []
    monkeypatch.setattr(resource, "RLIM_INFINITY", infinity)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (infinity, infinity))
    monkeypatch.setattr(resource, "setrlimit", lambda _, limits: applied.append(limits))

    assert set(process_limits.soft_limits().values()) == {-1}
    assert not process_limits.is_imposed("as")
    process_limits.apply({"as": -1, "nofile": 777})
    assert applied == [(infinity, infinity), (777, infinity)]
