from collections.abc import Iterator
from contextlib import contextmanager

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


class TokenForm(forms.ModelForm[Token]):
    class Meta:
        model = Token
        fields = ["name", "read_only"]
