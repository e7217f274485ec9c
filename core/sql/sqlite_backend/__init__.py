"""Django's SQLite backend, with migrations that keep each table's id sequence."""
