"""Finds the server to call, and the token to call it with."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from shunter.common import home
from shunter.errors import ShunterError

LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    token_source: str
    is_local: bool


def find(url: str = "", token: str = "") -> Address:
    """Resolve the address. What is not given comes from the environment or a local instance."""
    instances = {each_url: folder for _, each_url, folder in sorted(_local_instances())}
    url = url or os.environ.get("SHUNTER_URL") or next(reversed(instances), "")
    if not (url := url.strip().rstrip("/").removesuffix("/api/v1")):
        raise ShunterError("No server is known. Set SHUNTER_URL, or start one with `shunter up`.")
    host = _host_of(url)

    source = "that it was given" if token else "in SHUNTER_TOKEN"
    token = (token or os.environ.get("SHUNTER_TOKEN", "")).strip()
    if not token and url in instances:  # An instance's token goes to no other address.
        file = instances[url] / "token"
        token, source = _read(file), f"in {file}"
    if not token:
        raise ShunterError(f"Set SHUNTER_TOKEN to a token from {url}/tokens/.")
    if not (token.isascii() and token.isprintable()):
        raise ShunterError(f"The token {source} has characters that no token has.")
    return Address(url, token, source, is_local=url in instances or host in LOOPBACK)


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
