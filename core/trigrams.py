"""A migration that lets PostgreSQL answer `icontains` from an index."""

from contextlib import suppress
from typing import Any

from django.db import DatabaseError, migrations, transaction


def index(name: str, table: str, *columns: str, where: str = "true") -> migrations.RunPython:
    """Where pg_trgm cannot be had, there is no index, and a search is only slower."""

    def create(_: object, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            with suppress(DatabaseError), transaction.atomic(editor.connection.alias):
                editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
                keys = ", ".join(f'UPPER("{column}") gin_trgm_ops' for column in columns)
                editor.execute(f"CREATE INDEX {name} ON {table} USING gin ({keys}) WHERE {where}")

    def drop(_: object, editor: Any) -> None:
        editor.execute(f"DROP INDEX IF EXISTS {name}")

    return migrations.RunPython(create, drop)
