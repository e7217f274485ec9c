"""`shunter login` and `shunter logout`."""

import socket
import sys
import time
import webbrowser
from typing import Annotated
from urllib.parse import urlencode

import typer

from core.secrets import digest, new_secret
from shunter.cli import terminal
from shunter.client import Client, address, logins
from shunter.errors import Refused, ShunterError, Unreachable

TIMEOUT_S, POLL_S = 600, 1


def login(
    url: Annotated[str, typer.Argument(help="The server's address, as https://HOST.")],
    shared_files: Annotated[
        bool, typer.Option("--shared-files", help="This machine has the nodes' folders.")
    ] = False,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser.")] = True,
) -> None:
    """Get a token for this machine, by approving it in a browser.

    The token is made here, and the link holds only its digest, so the link is no secret.
    """
    secret = new_secret("api")
    client = Client(url, secret)
    if client.url.startswith("http:") and not client.address.is_local:
        terminal.warn("Without https, the token crosses the network in the clear.")
    _username(client)  # A wrong address should fail before anyone is sent there.
    query = {"name": socket.gethostname()[:100], "digest": digest(secret), "ending": secret[-4:]}
    link = f"{client.url}/tokens/approve/?{urlencode(query)}"
    terminal.show(f"Approve the code {secret[-4:]} at {link}")
    sys.stdout.flush()
    if browser and sys.stdout.isatty():
        webbrowser.open(link)
    username = _wait_for_approval(client)
    if earlier := (stored := logins.stored()).get(client.url):
        _revoke(client.url, earlier)
    logins.store(stored | {client.url: logins.Login(secret, time.time(), shared_files)})
    terminal.show(f"Logged in to {client.url} as {username}. The token is in {logins.file()}.")


def logout(url: Annotated[str, typer.Argument(help="By default, the latest login.")] = "") -> None:
    """Revoke the token that `shunter login` stored, and forget it."""
    stored = logins.stored()
    url = address.normalised(url) or max(stored, key=lambda each: stored[each].at, default="")
    if url not in stored:
        raise ShunterError(f"There is no login{url and f' for {url}'}.")
    _revoke(url, stored.pop(url))
    logins.store(stored)
    terminal.show(f"Logged out of {url}.")


def _revoke(url: str, login: logins.Login) -> None:
    try:
        Client(url, login.token).call("DELETE", "me/token/")
    except Unreachable as error:
        terminal.warn(f"{error} Revoke the token at {url}/tokens/.")
    except Refused:
        pass  # It has been revoked already.


def _wait_for_approval(client: Client) -> str:
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        time.sleep(POLL_S)
        if username := _username(client):
            return username
    raise ShunterError(f"Nobody approved it within {TIMEOUT_S // 60} minutes.")


def _username(client: Client) -> str:
    try:
        return client.me()["username"]
    except Refused as refusal:
        if refusal.status != 401:
            raise
    return ""
