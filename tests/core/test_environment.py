import logging
from functools import partial

import pytest

from config import environment as env
from shunter.common.errors import ShunterError

number = partial(env.number, default=7, minimum=2)
identifier = partial(env.identifier, default="shunter")


def level(name):
    return env.choice(name, "info", "debug")


def redis(name):
    return env.url(name, "redis", "rediss")


def password(name):
    return env.database(name).get("PASSWORD")


@pytest.mark.parametrize(
    ("read", "given", "value"),
    [
        (number, None, 7),
        (number, "", 7),
        (number, " 02 ", 2),
        (env.boolean, "", False),
        (env.boolean, "TRUE", True),
        (env.boolean, "1", True),
        (env.boolean, "False", False),
        (level, "", "info"),
        (level, "DEBUG", "debug"),
        (env.items, None, []),
        (env.items, "a, b  c,,d\n", ["a", "b", "c", "d"]),
        (env.folders, "/a b,c::/d", ["/a b,c", "/d"]),
        (identifier, "", "shunter"),
        (env.text, "$HOME", "$HOME"),
        (env.text, r"$$a\$b\n\\$", r"$$a\$b\n\\$"),
        (redis, "", ""),
        (redis, "redis://:$x@host:1/0?a=b", "redis://:$x@host:1/0?a=b"),
        (password, "", None),
        (password, "postgres://user:$a%40b@host/name", "$a@b"),
    ],
)
def test_an_accepted_spelling_gives_its_value(monkeypatch, read, given, value):
    if given is not None:
        monkeypatch.setenv("SETTING", given)
    assert read("SETTING") == value


@pytest.mark.parametrize(
    ("read", "given"),
    [
        *((number, given) for given in ("1", "-3", "2.5", "soon", " ", "$HOME", "$SETTING")),
        (env.boolean, "maybe"),
        (env.boolean, "2"),
        (level, "loud"),
        (env.folders, "/a:b"),
        (identifier, "two words"),
        *((redis, given) for given in ("host", "redis://h:0", "redis://h:x", "redis://[")),
        (env.database, "mysql://host/name"),
    ],
)
def test_a_malformed_variable_is_named(monkeypatch, read, given):
    monkeypatch.setenv("SETTING", given)
    with pytest.raises(ShunterError, match=r"^SETTING (must|takes) "):
        read("SETTING")


def test_a_malformed_url_is_not_repeated_with_its_password(monkeypatch):
    monkeypatch.setenv("SETTING", "postgresql://user:hush@host:port/name")
    with pytest.raises(ShunterError) as raised:
        env.database("SETTING")
    assert "hush" not in str(raised.value)


def test_the_scheduler_logs_at_info_by_default():
    assert logging.getLogger("scheduler.lifecycle").getEffectiveLevel() == logging.INFO
