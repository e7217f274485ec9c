"""YAML as a tree of text with line numbers, built within bounds.

PyYAML's own composer recurses, and would turn a switch named `007` or `no` into something else.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from topology.fabric.findings import Findings, StopReading, quoted

MAX_DEPTH = 32
NULLS = ("", "~", "null", "Null", "NULL")
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(slots=True)
class Value:
    line: int
    text: str | None = None
    items: "list[Value] | None" = None
    keys: "dict[str, Value] | None" = None
    size: int = field(default=1, repr=False)
    """How many values it stands for, with aliases written out. Long text counts as several."""
    depth: int = field(default=0, repr=False)

    @property
    def is_null(self) -> bool:
        return self.text is None and self.items is None and self.keys is None

    def plain(self) -> Any:
        if self.keys is not None:
            return {key: value.plain() for key, value in self.keys.items()}
        if self.items is not None:
            return [item.plain() for item in self.items]
        is_number = (
            self.text and self.text.isascii() and self.text.isdigit() and len(self.text) < 10
        )
        return int(self.text or 0) if is_number else self.text


def parse(text: str, findings: Findings) -> Value:
    try:
        documents = _build(text, findings)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces only, and put hostlists in quotes."
        raise findings.stop_reading(
            "syntax", line, f"This is not YAML: {error.problem}. {hint}"
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise findings.stop_reading(
            "syntax", 1, "It has control characters. Save it as UTF-8."
        ) from None
    found = [document for document in documents if not document.is_null]
    if len(found) > 1:
        findings.refuse("syntax", found[1].line, "A second document begins here. Remove its ---.")
    return found[0] if found else Value(1)


def _build(text: str, findings: Findings) -> list[Value]:
    anchors: dict[str, Value] = {}
    open_collections: list[tuple[Any, list[Value]]] = [(None, [])]
    # A few small keys for each name that a topology may have.
    remaining = findings.limit * 4
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event, []))
            if len(open_collections) > MAX_DEPTH:
                raise _too_deep(line, findings)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            event, values = open_collections.pop()
            value = _collection(event, values, findings)
            if value.depth > MAX_DEPTH:
                raise _too_deep(value.line, findings)
        elif isinstance(event, yaml.ScalarEvent):
            if _UNSTORABLE.search(event.value):
                raise findings.stop_reading(
                    "syntax", line, "An escape here is no character. Remove it."
                )
            value = Value(line, None if not event.style and event.value in NULLS else event.value)
            value.size += len(event.value) // 8
        elif isinstance(event, yaml.AliasEvent):
            value = _alias(str(event.anchor), anchors, line, findings)
            remaining -= value.size
        else:
            continue
        if (remaining := remaining - 1) < 0:
            message = f"With its aliases written out, it has over {findings.limit * 4:,} values."
            raise findings.stop_reading("too-large", line, f"{message} Make it smaller.")
        if event.anchor:
            anchors[event.anchor] = value
        open_collections[-1][1].append(value)
    return open_collections[0][1]


def _too_deep(line: int, findings: Findings) -> StopReading:
    return findings.stop_reading(
        "too-large", line, f"It nests over {MAX_DEPTH} levels deep. Flatten it."
    )


def _alias(name: str, anchors: dict[str, Value], line: int, findings: Findings) -> Value:
    if name not in anchors:
        raise findings.stop_reading(
            "syntax", line, f"No finished anchor is called {quoted(name)}. Write the value out."
        )
    findings.note(
        "alias", line, "Slurm may not follow YAML aliases. To be safe, write the value out."
    )
    return anchors[name]


def _collection(start: Any, values: list[Value], findings: Findings) -> Value:
    line, size = start.start_mark.line + 1, 1 + sum(value.size for value in values)
    depth = 1 + max((value.depth for value in values), default=0)
    if isinstance(start, yaml.SequenceStartEvent):
        return Value(line, items=values, size=size, depth=depth)
    keys: dict[str, Value] = {}
    for key, value in zip(values[::2], values[1::2], strict=True):
        if (name := key.text or "") in keys:
            message = f"{quoted(name)} stands twice here, and only this one is read."
            findings.note("repeated-key", key.line, f"{message} Is a dash missing before it?")
        # A finding about a value belongs beside its key.
        keys[name] = replace(value, line=key.line)
    return Value(line, keys=keys, size=size, depth=depth)
