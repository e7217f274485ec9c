"""Looking after the stored data as a whole: its schema, backups, and moves between databases."""
