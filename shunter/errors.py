"""The errors that `shunter.Client` and the commands raise."""

from collections.abc import Mapping

from shunter.common.errors import ShunterError

__all__ = ["BadInput", "Refused", "ShunterError", "Unreachable"]


class BadInput(ShunterError):
    """A command was called wrongly, and has sent nothing."""

    exit_status = 2


class Unreachable(ShunterError):
    """Shunter gave no answer, or is unwell. Worth trying again."""


class Refused(ShunterError):
    """The server said no. `faults` has a message for each field that it found wrong."""

    def __init__(self, message: str, status: int = 400, faults: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.status = status
        self.faults = dict(faults)
