"""Settings from the environment. django-environ reads them; these functions check the values.

A variable that is empty has its default. A malformed one stops start-up and is named.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import environ

from shunter.common.errors import ShunterError


def text(name: str, default: str = "") -> str:
    return str(_env(name).str(name, default))


def number(name: str, default: int, minimum: int = 1) -> int:
    problem = f"must be a whole number, {minimum} or more; it is {text(name)!r}"
    with _reported_as(name, problem):
        if (value := int(_env(name).int(name, default))) < minimum:
            raise ValueError
        return value


def choice(name: str, *choices: str) -> str:
    """Read one of the choices, in any case. The first is the default."""
    if (value := text(name, choices[0]).lower()) not in choices:
        raise ShunterError(f"{name} must be one of {', '.join(choices)}; it is {value!r}.")
    return value


def boolean(name: str) -> bool:
    choice(name, "0", "1", "false", "true")  # django-environ would take a typo for false.
    return bool(_env(name).bool(name, False))


def items(name: str) -> list[str]:
    """Read a list that is separated by commas or spaces."""
    return [item for group in _env(name).list(name, str.split, []) for item in group]


def names(name: str) -> list[str]:
    """Read a list that is separated by commas, since its items may have spaces."""
    return list(filter(None, _env(name).list(name, str.strip, [])))


def some_of(name: str, *choices: str) -> list[str]:
    """Read a subset of the choices, or `none`. The default is all of them."""
    given = items(name) or list(choices)
    if given != ["none"] and (unknown := [each for each in given if each not in choices]):
        raise ShunterError(
            f"{name} takes any of {', '.join(choices)}, or none; not {unknown[0]!r}."
        )
    return [each for each in choices if each in given]


def folders(name: str) -> list[str]:
    """Read absolute paths that are separated by colons, as in PATH."""
    given = [each for each in text(name).split(":") if each]
    if relative := [each for each in given if not each.startswith("/")]:
        raise ShunterError(f"{name} takes paths that start with /, not {relative[0]!r}.")
    return given


def identifier(name: str, default: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", value := text(name, default), re.ASCII):
        raise ShunterError(
            f"{name} must be up to 64 letters, digits, '.', '_' and '-'; it is {value!r}."
        )
    return value


def url(name: str, *schemes: str) -> str:
    # The value may hold a password, so the message does not repeat it.
    with _reported_as(name, f"must be a URL that starts with {':// or '.join(schemes)}://"):
        parts = _env(name).url(name, None)
        if parts and (parts.scheme not in schemes or parts.port == 0):
            raise ValueError
    return text(name)


def database(name: str) -> dict[str, Any]:
    """Read a PostgreSQL URL into Django's settings for a database. Unset gives no settings."""
    return dict(_env(name).db_url(name)) if url(name, "postgresql", "postgres") else {}


def mail_server(name: str) -> dict[str, Any]:
    """Read an SMTP URL into Django's settings for mail. Unset gives no settings."""
    return dict(_env(name).email_url(name)) if text(name) else {}


def _env(name: str) -> environ.Env:
    env, value = environ.Env(), os.environ.get(name)
    # Unescaped, a secret that starts with $ would be taken for the name of another variable.
    env.ENVIRON = {name: value.replace("$", r"\$")} if value else {}
    env.escape_proxy = True
    return env


@contextmanager
def _reported_as(name: str, problem: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise ShunterError(f"{name} {problem}.") from None
