"""A file's lines, with each finding beside its own."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

WHOLE_UP_TO = 150
HEAD, AROUND, LONGEST = 20, 1, 240
Findings = Sequence[Mapping[str, Any]]


class Line(NamedTuple):
    number: int
    text: str
    findings: Findings
    skipped: int
    """How many lines before it are left out."""


def beside_the_lines(text: str, findings: Findings) -> list[Line]:
    lines = text.removeprefix("\ufeff").rstrip().split("\n")
    at: defaultdict[int, list[Mapping[str, Any]]] = defaultdict(list)
    for finding in findings:
        at[min(finding["line"], len(lines))].append(finding)
    wanted = set(range(1, (len(lines) if len(lines) <= WHOLE_UP_TO else HEAD) + 1)) | {len(lines)}
    wanted |= {
        n for line in at for n in range(line - AROUND, line + AROUND + 1) if 0 < n <= len(lines)
    }
    numbers = sorted(wanted)
    return [
        Line(
            n,
            lines[n - 1][:LONGEST] + "…" * (len(lines[n - 1]) > LONGEST),
            at.get(n, ()),
            n - last - 1,
        )
        for last, n in zip([0, *numbers], numbers, strict=False)
    ]


def tally(findings: Findings) -> list[tuple[str, int]]:
    counts = Counter(finding["severity"] for finding in findings)
    return [(name, counts[name]) for name in ("error", "warning", "note") if counts[name]]
