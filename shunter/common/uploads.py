"""The limits of an uploaded folder, and where a node puts it."""

PARENT = "shunter-uploads"
"""In the home of the job's account, since what the job writes there must outlive it."""
MAX_FILES, MAX_UNPACKED_BYTES = 50_000, 1 << 30
