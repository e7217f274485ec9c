"""A file's lines, with each finding beside its own."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_LINES_SHOWN_IN_FULL = 150
HEAD_LINES, CONTEXT_LINES, MAX_LINE_LENGTH = 20, 1, 240
StoredFindings = Sequence[Mapping[str, Any]]


class SourceLine(NamedTuple):
    number: int
    text: str
    findings: StoredFindings
    skipped: int
    """How many lines before it are left out."""


def annotated_lines(text: str, findings: StoredFindings) -> list[SourceLine]:
    lines = text.removeprefix("\ufeff").rstrip().split("\n")
    at: defaultdict[int, list[Mapping[str, Any]]] = defaultdict(list)
    for finding in findings:
        at[min(finding["line"], len(lines))].append(finding)
    wanted = set(
        range(1, (len(lines) if len(lines) <= MAX_LINES_SHOWN_IN_FULL else HEAD_LINES) + 1)
    ) | {len(lines)}
    wanted |= {
        n
        for line in at
        for n in range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1)
        if 0 < n <= len(lines)
    }
    numbers = sorted(wanted)
    return [
        SourceLine(
            n,
            lines[n - 1][:MAX_LINE_LENGTH] + "…" * (len(lines[n - 1]) > MAX_LINE_LENGTH),
            at.get(n, ()),
            n - last - 1,
        )
        for last, n in zip([0, *numbers], numbers, strict=False)
    ]


def tally(findings: StoredFindings) -> list[tuple[str, int]]:
    counts = Counter(finding["severity"] for finding in findings)
    return [(name, counts[name]) for name in ("error", "warning", "note") if counts[name]]
