import os

import pytest

from shunter.client import logins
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


def test_a_login_serves_its_own_address_alone(instance, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("SHUNTER_JOB_ID", raising=False)
    instance("shunter", 1)
    logins.store({OTHER: logins.Login("of-login", at=2, shares_files=False)})
    assert (find().url, find().token, find().shares_files) == (OTHER, "of-login", False)
    assert (find(LOCAL).token, find(LOCAL).shares_files) == ("of-shunter", True)
    with pytest.raises(ShunterError, match="shunter login"):
        find(OTHER.replace("http", "https"))
    with pytest.raises(ShunterError, match="shunter login"):
        find(OTHER.replace("8001", "8002"))
    assert find(token="for-the-local-one").url == LOCAL


def test_a_tunnels_token_does_not_go_to_a_later_local_instance(instance, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    instance("shunter", 2)
    logins.store({LOCAL: logins.Login("of-login", at=1, shares_files=False)})
    assert (find().token, find().shares_files) == ("of-shunter", True)
