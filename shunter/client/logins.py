"""The tokens that `shunter login` has stored, each for one server's address."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from shunter.common import home
from shunter.errors import ShunterError


class Login(NamedTuple):
    token: str
    at: float
    shares_files: bool


def file() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
    return config / "shunter" / "logins.json"


def stored() -> dict[str, Login]:
    if not os.access(file(), os.R_OK):
        return {}
    try:
        found = json.loads(file().read_bytes()).items()
        return {url: Login(**each) for url, each in found}
    except (ValueError, TypeError, AttributeError):
        raise ShunterError(f"{file()} is damaged. Delete it, and log in again.") from None


def store(logins: dict[str, Login]) -> None:
    """Replace the file, with one that only its owner can read."""
    home.private_folder(file().parent)
    home.write(file(), json.dumps({url: each._asdict() for url, each in logins.items()}) + "\n")
