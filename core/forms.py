import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from core.errors import REFUSALS, error_message
from core.models import Token


@contextmanager
def refusals_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """Turn a service's refusal into the form's errors."""
    try:
        yield
    except REFUSALS as refusal:
        if isinstance(refusal, ValidationError) and hasattr(refusal, "error_dict"):
            for field, errors in refusal.error_dict.items():
                form.add_error(field if field in form.fields else None, ValidationError(errors))
        else:
            form.add_error(None, error_message(refusal))


class ChangesOnly(forms.Form):
    """Remembers what it showed, so that saving it cannot undo what others changed meanwhile."""

    as_shown = forms.JSONField(required=False, widget=forms.HiddenInput)

    def get_initial_for_field(self, field: forms.Field, name: str) -> Any:
        if name != "as_shown":
            return super().get_initial_for_field(field, name)
        shown = {each.name: each.value() for each in self if each.name != name}
        return json.loads(json.dumps(shown, default=str))

    @property
    def changes(self) -> dict[str, Any]:
        """The cleaned values of the fields that the user has edited."""
        given = {name: to for name, to in self.cleaned_data.items() if name != "as_shown"}
        return {name: to for name, to in given.items() if self._was_edited(name)}

    def _was_edited(self, name: str) -> bool:
        shown, field = self.cleaned_data.get("as_shown") or {}, self.fields[name]
        with suppress(ValidationError, KeyError, TypeError, AttributeError):
            return field.has_changed(field.to_python(shown[name]), self[name].data)
        return True


class TokenForm(forms.ModelForm[Token]):
    class Meta:
        model = Token
        fields = ["name", "read_only"]
