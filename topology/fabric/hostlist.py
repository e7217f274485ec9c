"""Slurm's hostlists: `gpu[01-04],login` stands for five names."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MAX_RANGE_SIZE = 65_536  # Slurm's own limit.
MAX_NAME_LENGTH = 255
MAX_BRACKET_ITEMS = 262_144

_TOKEN = re.compile(r"(?P<gap>[,\s]+)|\[(?P<bracket>[^\[\]]*)\]|(?P<text>[^\[\],\s]+)")
_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^\[\],\s])++")
_ITEM = re.compile(r"([0-9]{1,19})(?:-([0-9]{1,19}))?")


class HostlistError(ValueError):
    """The text is not a hostlist, or stands for too many names."""


class TooManyNames(HostlistError):
    pass


@dataclass(slots=True)
class _Range:
    first: int
    last: int
    width: int

    def __len__(self) -> int:
        return self.last - self.first + 1

    def __iter__(self) -> Iterator[str]:
        return map(f"%0{self.width}d".__mod__, range(self.first, self.last + 1))

    def __str__(self) -> str:
        first = self.pad(self.first)
        return first if len(self) == 1 else f"{first}-{self.pad(self.last)}"

    def pad(self, number: int) -> str:
        return str(number).zfill(self.width)


@dataclass(slots=True)
class _Term:
    """Brackets, with the text before, between and after them."""

    texts: list[str]
    brackets: list[list[_Range]]

    def count(self) -> int:
        return math.prod(sum(map(len, bracket)) for bracket in self.brackets)

    def length(self) -> int:
        """Return the length of its first name."""
        return sum(map(len, self.texts)) + sum(bracket[0].width for bracket in self.brackets)

    def names(self) -> Iterator[str]:
        if not self.brackets:
            yield self.texts[0]
            return
        *outer, last = (list(itertools.chain(*bracket)) for bracket in self.brackets)
        # As in Slurm, the last bracket varies fastest, then the first, the second and so on.
        for values in itertools.product(*reversed(outer)):
            head = self.texts[0] + "".join(map(str.__add__, reversed(values), self.texts[1:]))
            tail = self.texts[-1]
            yield from [head + value + tail for value in last]


def expand(hostlist: str, *, limit: int) -> list[str]:
    """Return the names in order, repeats included."""
    too_many = f"it stands for more than the limit of {limit:,} names"
    # Counting terms is far quicker than parsing them.
    if len(hostlist) > limit and any(itertools.islice(_TERM.finditer(hostlist), limit, None)):
        raise TooManyNames(too_many)
    terms, total = [], 0
    for term in _parse(hostlist):
        if (total := total + term.count()) > limit:
            raise TooManyNames(too_many)
        terms.append(term)
    return [name for term in terms for name in term.names()]


def fold(names: Iterable[str]) -> str:
    """Return the hostlist that Slurm would print for these names, in this order."""
    terms = []
    for (prefix, numbered), group in itertools.groupby(map(split_digits, names), _fold_key):
        numbers = [digits for _, digits in group]
        if numbered and len(numbers) > 1:
            terms.append(f"{prefix}[{','.join(map(str, _ranges(numbers)))}]")
        else:
            terms += [prefix + digits for digits in numbers]
    return ",".join(terms)


def split_digits(name: str) -> tuple[str, str]:
    """Split a name into its prefix and its trailing digits."""
    prefix = name.rstrip("0123456789")
    return prefix, name[len(prefix) :]


def _fold_key(parts: tuple[str, str]) -> tuple[str, bool]:
    prefix, digits = parts
    return prefix, 0 < len(digits) <= 19


def _ranges(numbers: list[str]) -> list[_Range]:
    ranges: list[_Range] = []
    for digits in numbers:
        last = ranges[-1] if ranges else None
        if last and len(last) < MAX_RANGE_SIZE and digits == last.pad(last.last + 1):
            last.last += 1
        else:
            ranges.append(_Range(int(digits), int(digits), len(digits)))
    return ranges


def _parse(hostlist: str) -> Iterator[_Term]:
    term, position = _Term([""], []), 0
    while position < len(hostlist):
        token = _TOKEN.match(hostlist, position)
        if token is None:
            fault = "is never closed" if hostlist[position] == "[" else "was never opened"
            raise HostlistError(f"the bracket at position {position + 1} {fault}")
        if token["gap"]:
            yield from [term] if term.length() else []
            term = _Term([""], [])
        elif token["text"]:
            term.texts[-1] = token["text"]
        else:
            term.brackets.append(_parse_bracket(token["bracket"], position + 1))
            term.texts.append("")
        # A long name, repeated by a short range, would fill the memory.
        if term.length() > MAX_NAME_LENGTH:
            where = f"the name at position {position + 1}"
            raise HostlistError(f"{where} is over {MAX_NAME_LENGTH} characters long")
        position = token.end()
    yield from [term] if term.length() else []


def _parse_bracket(inside: str, position: int) -> list[_Range]:
    if inside.count(",") >= MAX_BRACKET_ITEMS:
        raise TooManyNames(f"a bracket has more than the limit of {MAX_BRACKET_ITEMS:,} items")
    ranges = []
    for item in inside.split(","):
        where = f"{item[:40]!r} at position {position + 1}"
        match = _ITEM.fullmatch(item)
        if match is None:
            raise HostlistError(f"{where} is neither a number nor a range such as 1-4")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise HostlistError(f"the range {where} runs backwards")
        if last - first >= MAX_RANGE_SIZE:
            raise HostlistError(f"the range {where} has more than {MAX_RANGE_SIZE:,} values")
        ranges.append(_Range(first, last, len(match[1])))
        position += len(item) + 1
    return ranges
