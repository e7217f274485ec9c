"""Finds the server to call, and the token to call it with."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from shunter.client import logins
from shunter.common import home
from shunter.errors import ShunterError

LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    token_source: str
    is_local: bool
    shares_files: bool = True
    """Whether this machine's folders and programs are the nodes' too."""


def find(url: str = "", token: str = "") -> Address:
    """Resolve the address.

    What is not given comes from the environment, or else from the latest login or local instance.
    A token that is stored here goes to no address but its own.
    """
    source = "that it was given" if token else "in SHUNTER_TOKEN"
    token = (token or os.environ.get("SHUNTER_TOKEN", "")).strip()
    started = sorted(_local_instances())
    instances = {each_url: folder for _, each_url, folder in started}
    since = {each_url: at for at, each_url, _ in started}
    # A tunnel and a local instance may have had the same address in turn.
    stored = {u: login for u, login in logins.stored().items() if login.at > since.get(u, 0)}
    if not token:  # A token that comes without an address was not meant for a login's server.
        since |= {each_url: login.at for each_url, login in stored.items()}
    url = url or os.environ.get("SHUNTER_URL") or max(since, key=since.__getitem__, default="")
    if not (url := normalised(url)):
        raise ShunterError(
            "No server is known. Set SHUNTER_URL, run `shunter login URL`, or start one with "
            "`shunter up`."
        )
    host = _host_of(url)

    if not token and url in stored:
        token, source = stored[url].token, "from `shunter login`"
    if not token and url in instances:
        file = instances[url] / "token"
        token, source = _read(file), f"in {file}"
    if not token:
        raise ShunterError(
            f"Set SHUNTER_TOKEN to a token from {url}/tokens/, or run `shunter login {url}`."
        )
    if not (token.isascii() and token.isprintable()):
        raise ShunterError(f"The token {source} has characters that no token has.")
    is_local = url in instances or host in LOOPBACK
    return Address(url, token, source, is_local, _shares_files(stored.get(url)))


def normalised(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/api/v1")


def _shares_files(login: logins.Login | None) -> bool:
    if (said := os.environ.get("SHUNTER_SHARED_FILES", "")) not in ("", "0", "1"):
        raise ShunterError(f"SHUNTER_SHARED_FILES must be 0 or 1; it is {said!r}.")
    if said:
        return said == "1"
    return login is None or login.shares_files or "SHUNTER_JOB_ID" in os.environ


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK


def _local_instances() -> Iterator[tuple[float, str, Path]]:
    """Yield each local instance's start time, URL and folder.

    The time tells the demo from the real instance, which often share a port.
    """
    for folder in (home.location(), home.location("shunter-demo")):
        with suppress(OSError):
            yield (folder / "url").stat().st_mtime, _read(folder / "url"), folder


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _host_of(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and not set(url) & set("@?# ")
        if is_plain and parts.hostname and parts.port != 0 and parts.scheme in ("http", "https"):
            return parts.hostname.encode("idna").decode()
    # The URL is not quoted, since it may hold a password.
    raise ShunterError("SHUNTER_URL must look like http://HOST:PORT or https://HOST.")
