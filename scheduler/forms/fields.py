import shlex
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.conf import settings
from django.utils.text import capfirst

from scheduler.models.validators import validate_labels
from scheduler.sbatch import options
from scheduler.services import array_indexes


class EnvironmentField(forms.CharField):
    """A `NAME=value` on each line."""

    widget = forms.Textarea(attrs={"rows": 3, "spellcheck": "false", "placeholder": "NAME=value"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map("=".join, value.items())) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str]:
        variables, lines = {}, super().clean(value).removeprefix("\ufeff").splitlines()
        for number, line in enumerate(lines, start=1):
            name, equals, text = line.strip().removeprefix("export ").partition("=")
            if equals:
                is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
                variables[name.strip()] = text[1:-1] if is_quoted else text
            elif name:
                raise forms.ValidationError(f"Line {number} has no “=”: write NAME=value.")
        return variables


class MomentField(forms.DateTimeField):
    """A time, converted to UTC: with its offset, it may be beyond what a database takes."""

    def clean(self, value: Any) -> datetime | None:
        moment: datetime | None = super().clean(value)
        try:
            return moment and moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("In UTC, this is not in the years 1 to 9999.") from None


class LabelsField(forms.CharField):
    """Labels, separated by commas or spaces."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        labels = sorted(set(super().clean(value).replace(",", " ").split()))
        validate_labels(labels)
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
    """Ids and ranges: `12, 15-20`."""

    def prepare_value(self, value: Any) -> Any:
        return array_indexes.write(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[int]:
        if not (parts := super().clean(value).replace("#", "").replace(",", " ").split()):
            return []
        limit = settings.SHUNTER_MAX_SUBMISSION
        try:
            return array_indexes.read(",".join(parts), limit=limit).numbers
        except ValueError:
            hint = f"Give up to {limit:,} job ids, singly or as ranges: 12, 15-20."
            raise forms.ValidationError(hint) from None
