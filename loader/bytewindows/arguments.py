"""Validation of whole-number arguments."""

import operator
from typing import Any

LARGEST = 2**62


def integer(name: str, value: Any) -> int:
    """Return the value as an int. NumPy's integers are accepted, but not True, nor 3.0."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return operator.index(value)


def set_whole(instance: object, name: str, least: int, most: int = LARGEST) -> None:
    """Check a frozen dataclass's field, and make it a plain int."""
    number = integer(name, getattr(instance, name))
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most:,}"
        raise ValueError(f"{name} must be {bound}, not {number:,}")
    object.__setattr__(instance, name, number)
