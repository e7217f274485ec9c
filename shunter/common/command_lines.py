"""Reads command lines by the rules of GNU's getopt_long, as Slurm's commands do.

Python's getopt has no optional values before 3.14, and argparse takes the next word for one.
"""

from collections.abc import Container, Iterable, Iterator
from enum import Enum
from typing import NamedTuple, Self


class Value(Enum):
    NONE = ""
    REQUIRED = "="
    OPTIONAL = "?"


class Word(NamedTuple):
    """An option with its value or, if `option` is empty, a word that is no option."""

    option: str
    value: str


class BadOption(ValueError):
    pass


class Syntax:
    """The options of one command, declared as `nodes/N= hold/H exclusive?`.

    A letter follows `/`. `=` marks a value that is required, and `?` one that is optional.
    """

    def __init__(self, *declarations: str) -> None:
        self.values: dict[str, Value] = {}
        self.letters: dict[str, str] = {}
        for each in " ".join(declarations).split():
            name, _, letter = each.rstrip("=?").partition("/")
            self.values[name] = Value(each[-1] if each[-1] in "=?" else "")
            if letter:
                self.letters[letter] = name

    @classmethod
    def union(cls, *parts: Self) -> Self:
        whole = cls()
        for part in parts:
            whole.values |= part.values
            whole.letters |= part.letters
        return whole

    def is_flag(self, option: str) -> bool:
        return self.values[option] is not Value.REQUIRED

    def read(self, words: list[str]) -> Iterator[Word]:
        """Take words off the front of the list, so that a caller can stop or go on anywhere."""
        while words:
            word = words.pop(0)
            if word == "--":
                while words:
                    yield Word("", words.pop(0))
            elif word.startswith("--"):
                yield self._long(word[2:], words)
            elif word.startswith("-") and word != "-":
                yield from self._short(word[1:], words)
            else:
                yield Word("", word)

    def split(self, arguments: Iterable[str]) -> tuple[dict[str, str], list[str]]:
        """Return the options that come before a command, and that command with its arguments."""
        words, options = list(arguments), dict[str, str]()
        for option, value in self.read(words):
            if not option:
                return options, [value, *words]
            options.pop(option, None)  # The order tells which of two rival options came last.
            options[option] = value
        return options, []

    def anywhere(
        self, arguments: Iterable[str], joined: Container[str] = ()
    ) -> tuple[dict[str, str], list[str]]:
        """Return the options, wherever they stand, and the other words.

        The values of a repeated option that is in `joined` add up to one list.
        """
        options, others = dict[str, str](), []
        for option, value in self.read(list(arguments)):
            if not option:
                others.append(value)
            elif option in joined and option in options:
                options[option] += f",{value}"
            else:
                options[option] = value
        return options, others

    def described(self) -> Iterator[str]:
        """Yield a line of help for each option."""
        letters = {option: f"-{letter}," for letter, option in self.letters.items()}
        endings = {Value.NONE: "", Value.REQUIRED: "=VALUE", Value.OPTIONAL: "[=VALUE]"}
        for option, kind in sorted(self.values.items()):
            yield f"  {letters.get(option, ''):3} --{option}{endings[kind]}"

    def _long(self, typed: str, rest: list[str]) -> Word:
        prefix, is_joined, value = typed.partition("=")
        option = self._complete(prefix)
        if is_joined and self.values[option] is Value.NONE:
            raise BadOption(f"option '--{option}' doesn't allow an argument")
        if not is_joined and self.values[option] is Value.REQUIRED:
            value = _next_word(option, rest)
        return Word(option, value)

    def _short(self, letters: str, rest: list[str]) -> Iterator[Word]:
        for position, letter in enumerate(letters, start=1):
            if (option := self.letters.get(letter)) is None:
                raise BadOption(f"unrecognized option '-{letter}'")
            if (kind := self.values[option]) is Value.NONE:
                yield Word(option, "")
                continue
            value = letters[position:]
            yield Word(
                option, value or (_next_word(option, rest) if kind is Value.REQUIRED else "")
            )
            return

    def _complete(self, prefix: str) -> str:
        if prefix in self.values:
            return prefix
        match [option for option in self.values if prefix and option.startswith(prefix)]:
            case []:
                raise BadOption(f"unrecognized option '--{prefix}'")
            case [option]:
                return option
            case several:
                choices = ", ".join(f"--{option}" for option in sorted(several))
                raise BadOption(f"option '--{prefix}' is ambiguous: it could be {choices}")


def _next_word(option: str, rest: list[str]) -> str:
    if not rest:
        raise BadOption(f"option '--{option}' requires an argument")
    return rest.pop(0)
