from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
MAX_INT = 2**31 - 1

validate_name = RegexValidator(
    rf"^{NAME_PATTERN}\Z", "Start with a letter or digit; use only those, '.', '_' and '-'."
)


def validate_not_utf16(text: str) -> None:
    """Reject NULs, which appear when a client reads a UTF-16 file as UTF-8."""
    if "\0" in text:
        raise ValidationError("NUL characters are often a sign of UTF-16. Save the file as UTF-8.")


def between(minimum: int, maximum: int = MAX_INT) -> list[Any]:
    """Return validators for a range, with an upper bound that SQLite and PostgreSQL both hold."""
    return [MinValueValidator(minimum), MaxValueValidator(maximum)]
