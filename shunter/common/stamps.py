"""What the server sends to a client that follows a job."""

from typing import TypedDict


class JobStamp(TypedDict):
    status: str
    """Changes with all that a follower shows, other than output."""
    output: list[tuple[int, int]]
    """The id of each attempt, and the size of its output."""
