"""How a service refuses: ValidationError for bad input, PermissionDenied, or Conflict."""

from django.core.exceptions import PermissionDenied, ValidationError


class Conflict(Exception):
    """The request is well formed, but the thing is not in a state to take it."""


class ItemErrors(ValidationError):
    """Errors in a list's items, by index and field. As a ValidationError, it shows the first."""

    def __init__(self, items: dict[int, dict[str, str]]) -> None:
        super().__init__({field: [text] for field, text in items[min(items)].items()})
        self.items = items


REFUSALS = (ValidationError, PermissionDenied, Conflict)


def error_message(refusal: Exception) -> str:
    return " ".join(refusal.messages) if isinstance(refusal, ValidationError) else str(refusal)
