"""Making and updating users from a spreadsheet's CSV: all of its rows, or none."""

import csv
import io
import pwd
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction

from accounts.services import identities, users
from core.access import require_superuser
from core.words import listed

COLUMNS = ("username", "email", "first_name", "last_name", "groups", "unix_account", "oidc_subject")
MAX_ROWS, MAX_ERRORS = 5000, 20


@dataclass
class ImportResult:
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """By user, the invitations that could not be mailed."""
    warnings: list[str] = field(default_factory=list)


@transaction.atomic
def run(text: str, *, by: User, invite: bool = False, dry_run: bool = False) -> ImportResult:
    """Create or update a user for each row.

    An empty cell changes nothing, and nobody leaves a group. Only new users are invited.
    """
    require_superuser(by, "import users")
    outcome, errors, first_lines = ImportResult(), [], dict[str, int]()
    old_groups = set(Group.objects.all())
    for line, cells in _rows(text, outcome.warnings):
        try:
            if not (name := cells.pop("username", "")):
                raise ValidationError({"username": "It is empty."})
            if (first := first_lines.setdefault(name.lower(), line)) != line:
                raise ValidationError({"username": f"{name} is on line {first} too."})
            user, is_new = _store(name, cells, by)
        except ValidationError as error:
            errors += [f"Line {line}, {c}: {' '.join(m)}" for c, m in error.message_dict.items()]
            continue
        outcome.warnings += [f"Line {line}: {doubt}" for doubt in _doubts(user, cells)]
        (outcome.created if is_new else outcome.updated).append(user.username)
        if is_new and invite and not dry_run and not user.identities.exists():
            link, is_mailed = users.invite(user, by=by)
            outcome.links |= {} if is_mailed else {user.username: link}
    if errors:
        more = [f"And {len(errors) - MAX_ERRORS:,} more."] * (len(errors) > MAX_ERRORS)
        raise ValidationError([*errors[:MAX_ERRORS], *more, "Nobody was imported."])
    if (more_warnings := len(outcome.warnings) - MAX_ERRORS) > 0:
        outcome.warnings[MAX_ERRORS:] = [f"And {more_warnings:,} more warnings."]
    if new_groups := sorted(repr(each.name) for each in set(Group.objects.all()) - old_groups):
        outcome.warnings.append(f"These groups are new: {listed(new_groups, max_items=20)}.")
    transaction.set_rollback(dry_run)
    return outcome


def _store(name: str, cells: dict[str, Any], by: User) -> tuple[User, bool]:
    names = filter(None, map(str.strip, re.split(r"[,;\n]", cells.pop("groups", ""))))
    groups = users.groups_called(names)
    subject = cells.pop("oidc_subject", "")
    if known := User.objects.filter(username=name).first():
        _require_same_person(known, cells.get("email", ""), subject)
        user = users.change(known, by=by, groups=[*known.groups.all(), *groups], **cells)
    else:
        user = users.create(by=by, username=name, groups=groups, **cells)
    if subject:
        identities.assign(user, subject)
    return user, known is None


def _doubts(user: User, cells: dict[str, str]) -> Iterator[str]:
    others = User.objects.exclude(pk=user.pk).filter(email__iexact=user.email)
    if "email" in cells and (other := others.first()):
        yield f"{other.username} has the address {user.email} too."
    if account := cells.get("unix_account"):
        try:
            pwd.getpwnam(account)
        except KeyError:
            yield f"This server has no Unix account {account}. The nodes must have it."


def _require_same_person(user: User, address: str, subject: str) -> None:
    """Whoever signs on first gets a name, so the name alone does not say who is meant."""
    subjects = set(user.identities.values_list("subject", flat=True))
    is_them = subject in subjects if subject else address and address.lower() == user.email.lower()
    if subjects and not is_them:
        why = f"{user.username} uses single sign-on, and may be someone else of that name."
        raise ValidationError({"username": f"{why} Give their present email, or oidc_subject."})


def _rows(text: str, warnings: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line, and its cells that are not empty."""
    (_, header), *rows = _table(text) or [(0, [])]
    columns = [_column(each) for each in header]
    if "username" not in columns:
        raise ValidationError(f"The first row must name the columns, among {', '.join(COLUMNS)}.")
    if twice := [each for each in COLUMNS if columns.count(each) > 1]:
        raise ValidationError(f"There are two columns called {twice[0]}.")
    if not 0 < len(rows) <= MAX_ROWS:
        raise ValidationError(f"Give from 1 to {MAX_ROWS:,} users, not {len(rows):,}.")
    for number, (title, column) in enumerate(zip(header, columns, strict=True)):
        if column not in COLUMNS and any(any(cells[number : number + 1]) for _, cells in rows):
            warnings.append(f"Ignored column {number + 1}, {title[:50]!r}.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValidationError(f"Line {line} has more cells than the first row has columns.")
        yield line, {c: to for c, to in zip(columns, cells, strict=False) if to and c in COLUMNS}


def _table(text: str) -> list[tuple[int, list[str]]]:
    # Where the comma is the decimal mark, spreadsheets part cells with a semicolon.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    source = io.StringIO(text.removeprefix("\ufeff"), newline=None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValidationError(f"Line {reader.line_num} is not CSV: {error}.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _column(title: str) -> str:
    """Take `E-mail` for `email`, and `First Name` for `first_name`."""
    letters = re.sub(r"[\W_]", "", title.lower())
    return next((each for each in COLUMNS if each.replace("_", "") == letters), "")
