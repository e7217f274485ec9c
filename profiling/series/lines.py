"""Parses InfluxDB line protocol in either of Slurm's schemas into the grouped schema."""

import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from profiling.series import schema
from profiling.series.schema import Batch, Fields, Series

SECONDS_IN = {"n": -(10**9), "ns": -(10**9), "u": -(10**6), "us": -(10**6), "ms": -1000}
SECONDS_IN |= {"s": 1, "m": 60, "h": 3600}
"""The seconds in one unit of each precision. A negative number is a divisor."""
EARLIEST, LATEST = 946_684_800, 7_258_118_400  # The years 2000 and 2200.
MAX_VALUE = 2**53
MAX_FAULTS_KEPT = 100
NO_CLUSTER = "database is required, or a cluster tag"

ESCAPE = re.compile(r"\\([ ,=])")
# Unicode noncharacters replace escapes, so that an escaped line can be split like any other.
PLACEHOLDERS = {" ": "\ufdd0", ",": "\ufdd1", "=": "\ufdd2"}
UNESCAPE = str.maketrans(
    {placeholder: character for character, placeholder in PLACEHOLDERS.items()}
)
CLUSTER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
TAG_VALUE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,128}(?<!\\)")
FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")


class BadLine(Exception):
    pass


class LineError(NamedTuple):
    line: int
    cause: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"


@dataclass
class ParsedLines:
    batch: Batch = field(default_factory=dict)
    lines: dict[Series, list[int]] = field(default_factory=dict)
    """The line numbers of each series' good lines."""
    faults: list[LineError] = field(default_factory=list)
    """The errors of the first few bad lines."""
    bad_lines: int = 0


class _Layout(NamedTuple):
    """A fast path: one regular expression for lines with these fields in this order."""

    pattern: re.Pattern[str]
    names: tuple[str, ...]
    types: list[type]


class _Head(NamedTuple):
    """A line's parsed measurement and tags, with the containers for that series' samples."""

    only_field: str | None
    """The field that the measurement names, in the per-field schema."""
    points: dict[int, Fields]
    lines: list[int]


def parse(
    lines: Iterable[tuple[int, str]],
    *,
    cluster: str,
    precision: str | None,
    now: int | None,
    kept_from: int = 0,
) -> ParsedLines:
    """Parse numbered lines. Without a precision, a timestamp's magnitude gives its unit.

    As in InfluxDB, the last value given for a series, second and field wins.
    """
    parsed = ParsedLines()
    heads: dict[str, _Head] = {}
    times = {"": now} if now else {}
    layout = _layout(("RSS",))
    for number, raw in lines:
        if not (line := raw.strip()) or line[0] == "#":
            continue
        try:
            head_text, fields_text, time_text = _parts(line)
            if (head := heads.get(head_text)) is None:
                head = heads[head_text] = _head(head_text, cluster, parsed)
            if (time := times.get(time_text)) is None:
                time = times[time_text] = _seconds(time_text, precision)
            if time < kept_from:
                raise BadLine("it is older than SHUNTER_SAMPLE_DAYS lets samples be kept")
            if not head.only_field and (found := layout.pattern.fullmatch(fields_text)):
                values = map(operator.call, layout.types, found.groups())
                fields: Fields = dict(zip(layout.names, values, strict=True))
            else:
                fields = _fields(fields_text, head)
                if not head.only_field and fields.keys() <= schema.TASK_FIELDS.keys():
                    layout = _layout(tuple(fields))
        except BadLine as bad:
            parsed.bad_lines += 1
            if len(parsed.faults) < MAX_FAULTS_KEPT:
                parsed.faults.append(LineError(number, f"unable to parse {line[:80]!a}: {bad}"))
            continue
        if schema.has_invalid_gpu_values(fields):
            fields = {name: fields[name] for name in fields if name not in schema.GPU_FIELDS}
        if time in head.points:
            head.points[time].update(fields)
        elif fields:
            head.points[time] = fields
        head.lines.append(number)
    parsed.batch = {series: points for series, points in parsed.batch.items() if points}
    return parsed


def _parts(line: str) -> tuple[str, str, str]:
    if "\\" in line:
        line = ESCAPE.sub(lambda found: PLACEHOLDERS[found[1]], line)
    match line.split(maxsplit=3):
        case [head, fields, time]:
            return head, fields, time
        case [head, fields]:
            return head, fields, ""
    raise BadLine("expected MEASUREMENT,TAGS FIELDS TIME, with a space only between those")


def _head(text: str, cluster: str, parsed: ParsedLines) -> _Head:
    name, *pairs = text.split(",")
    tags = dict(map(_tag, pairs))
    task, is_grouped = tags.get("task", ""), name in schema.MEASUREMENTS
    measurement = name if is_grouped else schema.measurement_of(name, task)
    if measurement is None or not FIELD_NAME.fullmatch(name):
        raise BadLine(f"{name[:40]!a} is not a measurement of Slurm's profiles")
    if missing := [tag for tag in ("job", "step") if tag not in tags]:
        raise BadLine(f"the tag {missing[0]} is missing")
    if not re.fullmatch(r"[0-9]{1,18}", tags["job"]):
        raise BadLine("the tag job is not a job's number")
    if not CLUSTER.fullmatch(cluster := tags.get("cluster", cluster)):
        raise BadLine(f"{cluster[:70]!a} cannot be a cluster's name" if cluster else NO_CLUSTER)
    series = Series(
        measurement,
        cluster,
        int(tags["job"]),
        step=schema.STEP_NAMES.get(tags["step"], tags["step"]),
        host=tags.get("host", ""),
        task=task if measurement == schema.TASK else "",
        **{tag: tags.get(tag, "") for tag in ("sluid", "uid", "user")},
    )
    points, numbers = parsed.batch.setdefault(series, {}), parsed.lines.setdefault(series, [])
    return _Head(None if is_grouped else name, points, numbers)


def _tag(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    if not (name and value):
        raise BadLine("missing tag value")
    if not TAG_VALUE.fullmatch(value := value.translate(UNESCAPE)):
        raise BadLine(f"the tag {name[:40]!a} is not plain UTF-8 text of at most 128 characters")
    return name, value


def _seconds(text: str, precision: str | None) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise BadLine("bad timestamp" if text else "missing timestamp")
    for unit in [precision] if precision else ["s", "ms", "us", "ns"]:
        factor = SECONDS_IN[unit]
        if (
            EARLIEST
            <= (time := int(text) * factor if factor > 0 else int(text) // -factor)
            < LATEST
        ):
            return time
    hint = f" in precision {precision}" if precision else ""
    raise BadLine(f"the time is not in the years 2000 to 2199{hint}")


def _fields(text: str, head: _Head) -> Fields:
    fields: Fields = {}
    for pair in text.split(","):
        name, _, digits = pair.partition("=")
        if head.only_field and name == "value":
            name = head.only_field
        elif head.only_field:
            raise BadLine(f"{head.only_field} takes one field, called value")
        try:
            value = float(digits.rstrip("iu"))
            if not -MAX_VALUE < value < MAX_VALUE:
                raise ValueError
        except ValueError:
            if not (digits and name in schema.GPU_FIELDS):
                raise BadLine(_value_error(name, digits)) from None
            value = -1  # So that `has_invalid_gpu_values` drops it.
        fields[name] = _type_of(name)(value)
    return fields


@lru_cache
def _layout(names: tuple[str, ...]) -> _Layout:
    types = [schema.field_type(name) for name in names]
    plain: dict[type, str] = {
        int: "([0-9]{1,15})i",
        float: r"([0-9]{1,15}(?:\.[0-9]+)?(?:e-[0-9]+)?)",
    }
    fields = (f"{name}={plain[kind]}" for name, kind in zip(names, types, strict=True))
    return _Layout(re.compile(",".join(fields)), names, types)


@lru_cache
def _type_of(name: str) -> type:
    if not FIELD_NAME.fullmatch(name) or name in ("time", *Series._fields):
        raise BadLine(f"{name[:40]!a} cannot be a field's name")
    return schema.field_type(name)


def _value_error(name: str, digits: str) -> str:
    if not digits:
        return f"missing value for the field {name[:40]!a}"
    with suppress(ValueError):
        if abs(float(digits.rstrip("iu"))) >= MAX_VALUE:
            return f"the value of {name[:40]!a} is out of range"
    return f"the value of {name[:40]!a} is not a number"
