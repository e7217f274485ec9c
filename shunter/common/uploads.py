"""The limits of an uploaded folder, and where a node puts it."""

PARENT = "shunter-uploads"
"""In the home of the job's account, since what the job writes there must outlive it."""
MAX_FILES, MAX_UNPACKED_BYTES = 50_000, 1 << 30


def reuse_warning(name: str) -> str:
    """Return the warning for a resubmitted or copied job, which shares its original's folder."""
    return (
        f"It runs in the earlier job's folder, ~/{PARENT}/{name}, with the files as they are "
        "there. To send changes, use `shunter submit --upload`."
    )
