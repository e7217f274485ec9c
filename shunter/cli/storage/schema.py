"""Whether the database is the right one, and fits this release."""

from collections.abc import Iterator, Set
from contextlib import contextmanager

import psycopg
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import Error, connection, connections
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from core.sql import sqlite_file
from shunter.cli.storage import embedded
from shunter.errors import ShunterError


@contextmanager
def database() -> Iterator[None]:
    """Report a database error as one line, and close the connections, which a fork would share."""
    try:
        yield
    except (Error, psycopg.Error) as error:
        raise ShunterError(f"Cannot use the database: {' '.join(str(error).split())}") from error
    finally:
        connections.close_all()


def on_postgres() -> bool:
    return connection.vendor == "postgresql"


def is_behind(applied: Set[tuple[str, str]], whose: str) -> bool:
    """Return whether migrations are missing. Refuse a later schema, which we could damage."""
    loader = MigrationLoader(None)
    replaced = {old for squash in loader.replacements.values() for old in squash.replaces}
    unknown = applied - loader.disk_migrations.keys() - replaced
    if later := sorted(f"{app}.{name}" for app, name in unknown if app in loader.migrated_apps):
        raise ShunterError(f"{whose} is from a later release of Shunter: it has {later[-1]}.")
    return not applied >= loader.graph.nodes.keys()


def refuse_wrong_database() -> None:
    """Refuse a database that is not this instance's: every running job would be killed."""
    _needs_migrating()


def require_current() -> None:
    if _needs_migrating():
        raise ShunterError("The database is not set up for this release. Run `shunter setup`.")


def _needs_migrating() -> bool:
    file = settings.SHUNTER_HOME / embedded.ROWS
    if not on_postgres():
        refuse_if_moved()
        return is_behind(sqlite_file.applied_migrations(file), "The database")
    if not _has_users() and sqlite_file.applied_migrations(file):
        raise ShunterError(
            f"The database in DATABASE_URL is empty, and this instance's rows are in {file}. "
            "Run `shunter move rows`, or give another SHUNTER_HOME."
        )
    return _postgres_is_behind()


def migrate_postgres() -> None:
    if _postgres_is_behind():
        call_command("migrate", verbosity=0)


def _postgres_is_behind() -> bool:
    return is_behind(MigrationRecorder(connection).applied_migrations().keys(), "The database")


def refuse_if_moved() -> None:
    if (moved := settings.SHUNTER_HOME / embedded.MOVED_ROWS).exists():
        raise ShunterError(
            f"This instance's rows were moved to PostgreSQL, so set DATABASE_URL. To go back to "
            f"the rows as they were then, rename {moved} to {embedded.ROWS}."
        )


def _has_users() -> bool:
    users = get_user_model().objects
    return users.model._meta.db_table in connection.introspection.table_names() and users.exists()
