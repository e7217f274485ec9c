from typing import Any

from django import forms

from scheduler.models import Pool
from scheduler.queries import pool_history
from scheduler.queries.usage.periods import Period
from scheduler.queries.usage.reports import GroupBy


class UsageForm(forms.Form):
    """Takes the API's parameters, so that a page's URL and a call's are alike."""

    since = forms.CharField(required=False, max_length=64)
    until = forms.CharField(required=False, max_length=64)
    tz = forms.CharField(required=False, max_length=64)
    pool = forms.ModelChoiceField(Pool.objects.all(), to_field_name="name", required=False)
    group_by = forms.ChoiceField(choices=GroupBy.choices, required=False)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if not self.errors:
            given["period"] = Period.of(given["since"], given["until"], given["tz"])
            given["group_by"] = given["group_by"] or GroupBy.USER
        return given


class HistoryForm(forms.Form):
    days = forms.IntegerField(required=False, min_value=1, max_value=pool_history.MAX_DAYS)
