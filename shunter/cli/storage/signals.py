"""Stopping a backup, restore or move so that its partial copy is deleted."""

import signal
import sys
from typing import NoReturn

STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def exit_cleanly() -> None:
    """Turn each signal that would kill the command into an exception, so that clean-up runs."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _exit)


def _exit(number: int, _: object) -> NoReturn:
    # A closing terminal sends SIGHUP twice, and the second must not cut the clean-up short.
    for each in STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    sys.exit(128 + number)
