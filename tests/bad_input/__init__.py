"""Tests that ask for `db`, and lack its mark, are left out of CI's run on PostgreSQL."""

import os

THOROUGH = int(os.environ.get("THOROUGH", "0"))
"""For long runs by hand: so many requests to each operation, and every caller with every method."""
