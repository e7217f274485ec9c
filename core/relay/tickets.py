"""Tickets for the two ends of a channel. They are signed, so nothing is stored."""

import secrets
from typing import NamedTuple

from django.core import signing

VALID_S = 60
SALT = "shunter.relay"


class Ticket(NamedTuple):
    channel: str
    listens: bool
    """Whether this end waits for the other, or calls on it."""


def new_pair() -> tuple[str, str]:
    channel = secrets.token_hex(16)
    return signing.dumps([channel, True], salt=SALT), signing.dumps([channel, False], salt=SALT)


def read(text: str) -> Ticket | None:
    try:
        return Ticket(*signing.loads(text, salt=SALT, max_age=VALID_S))
    except signing.BadSignature:
        return None
