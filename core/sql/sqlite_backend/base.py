from typing import Any

from django.db.backends.sqlite3 import base, schema
from django.db.models import Model


class SchemaEditor(schema.DatabaseSchemaEditor):
    """Keeps a table's sequence when a migration rebuilds the table.

    To alter one, Django copies its rows to a new table, drops it and renames the copy. The copy
    would count on from the highest id that is left, and give out those of deleted rows again.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dropped_sequences: dict[str, int] = {}

    def delete_model(self, model: type[Model], *args: Any, **kwargs: Any) -> None:
        query = "SELECT name, seq FROM sqlite_sequence WHERE name = %s"
        with self.connection.cursor() as cursor:
            self.dropped_sequences.update(cursor.execute(query, [model._meta.db_table]))
        super().delete_model(model, *args, **kwargs)

    def alter_db_table(self, model: type[Model], old_db_table: str, new_db_table: str) -> None:
        super().alter_db_table(model, old_db_table, new_db_table)
        if last_id := self.dropped_sequences.pop(new_db_table, None):
            # The copy has a row here even if it is empty, since INSERT ran on it.
            update = "UPDATE sqlite_sequence SET seq = max(seq, %s) WHERE name = %s"
            self.execute(update, [last_id, new_db_table])


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = SchemaEditor
