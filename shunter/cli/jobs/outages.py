"""Lets a command carry on while the server is unreachable."""

from collections.abc import Iterator
from contextlib import contextmanager

from shunter.cli.terminal import note
from shunter.errors import Unreachable


class OutageReporter:
    """Says once that the server is unreachable, and once that it is back."""

    def __init__(self) -> None:
        self.cause: Unreachable | None = None

    @contextmanager
    def tolerate(self) -> Iterator[None]:
        """Suppress Unreachable, so that the caller's loop tries again."""
        try:
            yield
        except Unreachable as error:
            if not self.cause:
                note(f"{error} Trying again.")
            self.cause = error
        else:
            if self.cause:
                note("The server answers again.")
            self.cause = None
