"""`shunter users`."""

from typing import Annotated, Literal
from urllib.parse import quote

import typer

from core.spreadsheets import NotText, decoded
from core.words import counted
from shunter.cli import terminal
from shunter.cli.jobs import options
from shunter.client import Client
from shunter.errors import BadInput, Refused

users = typer.Typer(
    name="users", no_args_is_help=True, add_completion=False, help="Import, invite or deactivate."
)
Name = Annotated[str, typer.Argument(metavar="USERNAME")]


@users.command("import")
def import_file(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="CSV, or - for standard input.")],
    invite: Annotated[bool, typer.Option("--invite", help="Invite the new users.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and store nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Make and update users from a spreadsheet: all of its rows, or none.

    Columns: username, and any of email, first_name, last_name, groups, unix_account, oidc_subject.
    """
    try:
        body = {"csv": decoded(file.read()), "invite": invite, "dry_run": dry_run}
        outcome = Client().call("POST", "user-imports/", body)
    except (NotText, Refused) as error:
        raise BadInput(f"{file.name}: {error}") from None
    for warning in outcome["warnings"]:
        terminal.warn(warning)
    if as_json:
        terminal.show_json(outcome)
        return
    made, updated = ("Would make", "update") if dry_run else ("Made", "updated")
    new, old = counted(len(outcome["created"]), "user"), len(outcome["updated"])
    terminal.show(f"{made} {new}, and {updated} {old}.")
    for username, link in outcome["links"].items():
        terminal.show(f"Pass on to {username}: {link}")


@users.command()
def invite(username: Name) -> None:
    """Print a link at which the user chooses a password, and mail it if that can be done."""
    answer = Client().call("POST", f"users/{quote(username, safe='')}/invite/")
    terminal.show(answer["link"])
    terminal.note("It is mailed too." if answer["mailed"] else "It cannot be mailed. Pass it on.")


@users.command()
def deactivate(
    username: Name,
    jobs: Annotated[
        Literal["keep", "cancel_queued", "cancel"] | None,
        typer.Option(help="What becomes of their active jobs."),
    ] = None,
) -> None:
    """End a user's access, and revoke their tokens."""
    path = f"users/{quote(username, safe='')}/deactivate/"
    Client().call("POST", path, {"jobs": jobs} if jobs else {})
    terminal.show(f"{username} is deactivated.")
