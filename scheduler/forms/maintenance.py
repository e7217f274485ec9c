from typing import Any

from django import forms

from core.forms import ChangesOnly
from scheduler.forms.fields import MomentField
from scheduler.models import MaintenanceWindow


def _moment_field(label: str) -> MomentField:
    widget = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
    return MomentField(label=f"{label} (UTC)", widget=widget)


class WindowForm(ChangesOnly, forms.ModelForm[MaintenanceWindow]):
    starts_at = _moment_field("From")
    ends_at = _moment_field("Until")

    class Meta:
        model = MaintenanceWindow
        fields = ["reason", "starts_at", "ends_at", "nodes", "stop_jobs"]
        widgets = {"nodes": forms.TextInput}

    def given(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.Meta.fields}
