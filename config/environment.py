"""Reading variables so that a malformed one stops start-up and is named."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import environ
from django.http.request import split_domain_port

from shunter.common.errors import ShunterError


def number(name: str, default: int, least: int = 1) -> int:
    text = os.environ.get(name) or str(default)
    if not text.strip().isdecimal() or int(text) < least:
        raise ShunterError(f"{name} must be a whole number, {least} or more; it is {text!r}.")
    return int(text)


def choice(name: str, *choices: str) -> str:
    """The first choice is the default."""
    text = (os.environ.get(name) or choices[0]).lower()
    if text not in choices:
        raise ShunterError(f"{name} must be one of {', '.join(choices)}; it is {text!r}.")
    return text


def switch(name: str) -> bool:
    return choice(name, "0", "1", "false", "true") in ("1", "true")


def items(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def folders(name: str) -> list[str]:
    """Separated by colons."""
    given = [each for each in os.environ.get(name, "").split(":") if each]
    if relative := [each for each in given if not each.startswith("/")]:
        raise ShunterError(f"{name} takes paths that start with /, not {relative[0]!r}.")
    return given


def some_of(name: str, *choices: str) -> list[str]:
    """All of them by default."""
    given = items(name) or list(choices)
    if given != ["none"] and (unknown := [each for each in given if each not in choices]):
        raise ShunterError(
            f"{name} takes any of {', '.join(choices)}, or none; not {unknown[0]!r}."
        )
    return [each for each in choices if each in given]


def word(name: str, default: str) -> str:
    text = os.environ.get(name) or default
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", text, re.ASCII):
        raise ShunterError(
            f"{name} must be up to 64 letters, digits, '.', '_' and '-'; it is {text!r}."
        )
    return text


def url(name: str, *schemes: str) -> str:
    text = os.environ.get(name, "")
    try:
        parts = urlsplit(text)
        valid = not text or (parts.scheme in schemes and parts.port != 0)
    except ValueError:
        valid = False
    if not valid:
        # The value may hold a password, so it is not repeated.
        raise ShunterError(f"{name} must be a URL that starts with {':// or '.join(schemes)}://.")
    return text


def database(name: str) -> dict[str, Any]:
    address = url(name, "postgresql", "postgres")
    return dict(environ.Env.db_url_config(address)) if address else {}


def host_of(address: str) -> str:
    return split_domain_port(urlsplit(address).netloc)[0]
