"""The stored data as a whole: its schema, backups, and moves between databases."""

from shunter import apps

apps.activate()  # These modules import `core.sql`, and `up` imports them before it loads Django.
