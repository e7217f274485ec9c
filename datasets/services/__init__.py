"""Every write to datasets and their runs."""
