"""Collects findings while a file is read, and keeps the reading within its limits."""

import difflib
from collections import Counter
from collections.abc import Iterable

from topology.fabric import hostlist
from topology.fabric.model import Finding, Severity

MAX_NAMES = 262_144
CHARACTERS_PER_NAME = 32
MAX_ERRORS, MAX_PER_CODE = 2000, 100
MAX_FULL_TOPOLOGIES = 4


class StopReading(Exception):
    """Reading on would be pointless or too costly. The cause is among the findings."""


class Findings:
    def __init__(self, limit: int = MAX_NAMES) -> None:
        self.limit = limit
        self.found: list[Finding] = []
        self.refused = False
        self._omitted = 0
        self._codes: Counter[str] = Counter()
        self._names: Counter[str] = Counter()

    def refuse(self, code: str, line: int, message: str) -> None:
        """Add an error that leaves the file without a clear meaning, so that it is not imported."""
        self.refused = True
        self.error(code, line, message)

    def stop_reading(self, code: str, line: int, message: str) -> StopReading:
        self.refused = True
        self.found.append(Finding(Severity.ERROR, code, line, message))
        return StopReading()

    def error(self, code: str, line: int, message: str) -> None:
        self.found.append(Finding(Severity.ERROR, code, line, message))
        if len(self.found) > MAX_ERRORS:
            raise self.stop_reading(
                "too-many-errors", line, "Reading stopped here. Fix the errors above."
            )

    def warning(self, code: str, line: int, message: str) -> None:
        self._add(Finding(Severity.WARNING, code, line, message))

    def note(self, code: str, line: int, message: str) -> None:
        self._add(Finding(Severity.NOTE, code, line, message))

    def in_order(self) -> list[Finding]:
        found = sorted(
            self.found, key=lambda each: (each.line, list(Severity).index(each.severity))
        )
        if self._omitted:
            message = (
                f"{self._omitted:,} more findings of these kinds are left out. Fix these first."
            )
            found.append(Finding(Severity.NOTE, "more", found[-1].line, message))
        return found

    def next_topology(self) -> None:
        self._names = Counter(file=self._names["file"])

    def expand(self, text: str, line: int, what: str) -> tuple[str, ...]:
        """Return a hostlist's distinct names, within the limit for `nodes` or `children`."""
        if not text:
            return ()
        try:
            names = hostlist.expand(text, limit=self.limit - self._names[what])
        except hostlist.TooManyNames:
            raise self._too_large(line, what) from None
        except hostlist.HostlistError as error:
            self.refuse("bad-hostlist", line, f"In {quoted(text)}, {error}. Correct the hostlist.")
            return ()
        self.count_names(len(names), line, what)
        self._names["characters"] += sum(map(len, names))
        if self._names["characters"] > (
            maximum := max(self.limit, MAX_NAMES) * CHARACTERS_PER_NAME
        ):
            message = f"Its names add up to over {maximum:,} characters. Check the hostlists."
            raise self.stop_reading("too-large", line, message)
        return tuple(dict.fromkeys(names))

    def count_names(self, count: int, line: int, what: str) -> None:
        self._names[what] += count
        self._names["file"] += count
        if self._names[what] > self.limit:
            raise self._too_large(line, what)
        if self._names["file"] > (maximum := self.limit * MAX_FULL_TOPOLOGIES):
            raise self.stop_reading(
                "too-large", line, f"The file has over {maximum:,} names. Split it."
            )

    def _too_large(self, line: int, what: str) -> StopReading:
        message = (
            f"The topology names more {what} than the limit of {self.limit:,}. Check the ranges."
        )
        return self.stop_reading("too-large", line, message)

    def _add(self, finding: Finding) -> None:
        self._codes[finding.code] += 1
        if self._codes[finding.code] <= MAX_PER_CODE:
            self.found.append(finding)
        else:
            self._omitted += 1


def quoted(text: str, max_length: int = 70) -> str:
    """Quote a piece of the file, with any invisible character made visible."""
    shown = text if len(text) <= max_length else text[:max_length] + "…"
    return "“" + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown) + "”"


def suggestion(word: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    near = difflib.get_close_matches(word[:64].lower(), spellings, n=1, cutoff=0.75)
    return f"Did you mean {spellings[near[0]]}?" if near else "Remove it."
