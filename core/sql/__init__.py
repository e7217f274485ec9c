"""All raw SQL against Django's tables: what the ORM cannot say, or says too slowly.

`bulk` writes thousands of rows. `postgres` and `sqlite_backend` have what is particular to each
database. For backups and moves, `sqlite_file` works on a database that Django is not connected to,
and `transfer` copies all tables.
"""

from core.sql.bulk import (
    Row,
    add_up,
    insert,
    insert_instances,
    insert_without_ids,
    update,
    update_all,
)

__all__ = [
    "Row",
    "add_up",
    "insert",
    "insert_instances",
    "insert_without_ids",
    "update",
    "update_all",
]
