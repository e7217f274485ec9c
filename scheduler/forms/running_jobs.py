from typing import Self

from django import forms

from core.validators import between
from scheduler.forms.fields import DurationField, SignalField
from scheduler.models.validators import TEN_YEARS_S
from scheduler.services.running_jobs import RECIPIENTS


class TimeLimitForm(forms.Form):
    time_limit_s = DurationField(
        label="Time limit",
        required=False,
        validators=between(1, TEN_YEARS_S),
        help_text="From its start, such as 90m, 12h or 1-12:00:00. Empty is no limit.",
    )
    warned_of = forms.CharField(required=False, widget=forms.HiddenInput)

    @property
    def is_confirmed(self) -> bool:
        """Whether the user has been told the cost of this very limit."""
        return bool(self.cleaned_data["warned_of"] == str(self.cleaned_data["time_limit_s"]))

    def to_confirm(self) -> Self:
        wanted = self.cleaned_data["time_limit_s"]
        return type(self)(initial={"time_limit_s": wanted, "warned_of": str(wanted)})


class SignalForm(forms.Form):
    signal = SignalField(initial="USR1", help_text="Such as USR1, TERM or 10.")
    to = forms.ChoiceField(
        choices=[(name, words.capitalize()) for name, words in RECIPIENTS.items()], initial="all"
    )
