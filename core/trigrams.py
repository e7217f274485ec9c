"""A migration operation that lets PostgreSQL answer `icontains` from an index.

Released migrations import `index` from here.
"""

from typing import Any

from django.db import migrations

from core.sql import postgres


def index(name: str, table: str, *columns: str, where: str = "true") -> migrations.RunPython:
    def create(_: object, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            postgres.create_trigram_index(name, table, columns, where)

    def drop(_: object, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            postgres.drop_index(name)

    return migrations.RunPython(create, drop)
