import os

import pytest

from shunter.client.address import find
from shunter.errors import ShunterError

LOCAL, OTHER = "http://127.0.0.1:8000", "http://127.0.0.1:8001"


@pytest.fixture(autouse=True)
def instance(tmp_path, monkeypatch):
    for name in ("SHUNTER_HOME", "SHUNTER_URL", "SHUNTER_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def make(name, started):
        (folder := tmp_path / name).mkdir()
        (folder / "url").write_text(LOCAL)
        (folder / "token").write_text(f"of-{name}")
        os.utime(folder / "url", (started, started))

    return make


@pytest.mark.parametrize(("demo_started", "token"), [(1, "of-shunter"), (3, "of-shunter-demo")])
def test_the_local_instance_is_the_one_that_started_last(instance, demo_started, token):
    instance("shunter", 2)
    instance("shunter-demo", demo_started)
    assert (find().url, find().token) == (LOCAL, token)


def test_the_local_token_goes_to_no_other_address(instance, monkeypatch):
    instance("shunter", 1)
    assert find(f"{LOCAL}/").token == "of-shunter"
    monkeypatch.setenv("SHUNTER_URL", OTHER)
    with pytest.raises(ShunterError, match="Set SHUNTER_TOKEN"):
        find()


def test_the_environment_comes_first(instance, monkeypatch):
    instance("shunter", 1)
    monkeypatch.setenv("SHUNTER_URL", f"{OTHER}/api/v1/")
    monkeypatch.setenv("SHUNTER_TOKEN", "hush\r\n")
    assert (find().url, find().token, "hush" in repr(find())) == (OTHER, "hush", False)


@pytest.mark.parametrize(
    ("url", "token", "words"),
    [
        ("", "hush", "No server is known"),
        ("127.0.0.1:8000", "hush", "must look like"),
        ("http://me:hush@127.0.0.1", "x", "must look like"),
        ("http://127.0.0.1:port", "hush", "must look like"),
        (LOCAL, "“hush”", "characters that no token has"),
    ],
)
def test_what_is_wrong_is_named_without_the_secret(url, token, words):
    with pytest.raises(ShunterError, match=words) as error:
        find(url, token)
    assert "hush" not in str(error.value)
