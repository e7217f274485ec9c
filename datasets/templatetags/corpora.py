from typing import Any

import numpy as np
from django import template

from bytewindows.formats import TOKEN_TYPES
from core import words
from datasets.probes import checks

register = template.Library()

SYMBOLS = {10: "↵", 9: "→"}
LETTERS = "".join(SYMBOLS.get(n) or (chr(n) if 32 <= n < 127 else "·") for n in range(256))


@register.filter
def as_text(data: bytes | str) -> str:
    """Show each byte as one character, so that no control or right-to-left one reaches the page."""
    return "".join(LETTERS[n] for n in (bytes.fromhex(data) if isinstance(data, str) else data))


@register.filter
def as_ids(data: str, token_type: str) -> str:
    return " ".join(map(str, np.frombuffer(bytes.fromhex(data), TOKEN_TYPES[token_type]).tolist()))


@register.filter
def as_hex(data: bytes) -> str:
    return data.hex(" ")


@register.filter
def metric(number: float) -> str:
    """Format a number with its SI prefix, for a unit to follow: `4.2 G`."""
    prefixes = ["", "k", "M", "G", "T"]
    while number >= 1000 and len(prefixes) > 1:
        number, prefixes = number / 1000, prefixes[1:]
    return f"{words.rounded(number)} {prefixes[0]}"


@register.filter
def share(part: float) -> str:
    return checks.percent(part)


@register.filter
def fastest(points: list[dict[str, Any]]) -> dict[str, Any]:
    return max(points, key=lambda point: point["rate"])
