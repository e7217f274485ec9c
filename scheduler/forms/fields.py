import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.conf import settings
from django.utils.text import capfirst

from core.words import exact_duration, signal_name
from scheduler.models import Job
from scheduler.models.validators import validate_labels, validate_pairs
from scheduler.sbatch import options
from scheduler.services import array_indexes
from shunter.common import amounts


class EnvironmentField(forms.CharField):
    """A `NAME=value` on each line. A value that a line would not keep is written as `$'a\\nb'`."""

    widget = forms.Textarea(attrs={"rows": 3, "spellcheck": "false", "placeholder": "NAME=value"})

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{name}={_quoted(text)}" for name, text in value.items())

    def clean(self, value: Any) -> dict[str, str]:
        variables, lines = {}, super().clean(value).removeprefix("\ufeff").splitlines()
        for number, line in enumerate(lines, start=1):
            name, equals, text = line.strip().removeprefix("export ").partition("=")
            if equals:
                variables[name.strip()] = _unquoted(text)
            elif name:
                raise forms.ValidationError(f"Line {number} has no “=”: write NAME=value.")
        return variables


def _quoted(text: str) -> str:
    if text.isprintable() and text == _unquoted(text.strip()):
        return text
    escaped = "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in text)
    return "$'" + escaped.replace("'", "\\'") + "'"


def _unquoted(text: str) -> str:
    if re.fullmatch(r"\$'([^\\']|\\.)*'", text):
        with suppress(UnicodeError):
            return text[2:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


class PairsField(EnvironmentField):
    """A `key=value` on each line."""

    widget = forms.Textarea(attrs={"rows": 3, "spellcheck": "false", "placeholder": "key=value"})

    def clean(self, value: Any) -> dict[str, str]:
        validate_pairs(pairs := super().clean(value))
        return pairs


class MomentField(forms.DateTimeField):
    """A time, converted to UTC: with its offset, it may be beyond what a database takes."""

    def clean(self, value: Any) -> datetime | None:
        moment: datetime | None = super().clean(value)
        try:
            return moment and moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("In UTC, this is not in the years 1 to 9999.") from None


class ParsedField(forms.CharField):
    """Text that is read as the commands read it. Validators get the parsed value."""

    parse: Callable[[str], int | None]

    def to_python(self, value: Any) -> Any:
        try:
            return self.parse(text) if (text := super().to_python(value)) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        with suppress(forms.ValidationError):
            return bool(initial != self.to_python(data))
        return True


class DurationField(ParsedField):
    parse = staticmethod(amounts.seconds)

    def prepare_value(self, value: Any) -> Any:
        return exact_duration(value) if isinstance(value, int) else value


class SignalField(ParsedField):
    parse = staticmethod(amounts.signal_number)

    def prepare_value(self, value: Any) -> Any:
        return signal_name(value).removeprefix("signal ") if isinstance(value, int) else value


class NamesField(forms.CharField):
    """Names, separated by commas or spaces."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return list(dict.fromkeys(super().clean(value).replace(",", " ").split()))


class LabelsField(NamesField):
    def clean(self, value: Any) -> list[str]:
        validate_labels(labels := sorted(super().clean(value)))
        return labels


class SbatchOptionsField(forms.CharField):
    """Options as they would follow `sbatch` on a command line."""

    def prepare_value(self, value: Any) -> Any:
        return shlex.join(options.as_arguments(value)) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str] | None:
        try:
            found, others = options.SYNTAX.split(shlex.split(super().clean(value)))
        except ValueError as error:
            raise forms.ValidationError(f"{capfirst(str(error))}.") from None
        if others:
            raise forms.ValidationError(f"{others[0][:50]!r} is no option.")
        return found or None


class JobIdsField(forms.CharField):
    """Ids, ranges and arrays: `12, 15-20, a3`."""

    def prepare_value(self, value: Any) -> Any:
        return array_indexes.write(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[int]:
        words = super().clean(value).replace("#", "").replace(",", " ").split()
        arrays = {word for word in words if re.fullmatch("a[0-9]{1,18}", word)}
        ids, limit = [word for word in words if word not in arrays], settings.SHUNTER_MAX_SUBMISSION
        try:
            found = set(array_indexes.read(",".join(ids), limit=limit).numbers if ids else [])
        except ValueError:
            hint = f"Give up to {limit:,} job ids, singly, as ranges or as arrays: 12, 15-20, a3."
            raise forms.ValidationError(hint) from None
        for word in arrays:
            if not (members := Job.objects.filter(array=word[1:]).values_list("pk", flat=True)):
                raise forms.ValidationError(f"There is no array {word[1:]}.")
            found.update(members)
        return sorted(found)
