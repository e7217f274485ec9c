from typing import Any

from django import forms

from core.validators import validate_name
from topology.fabric import files, route_log
from topology.models import RouteCheck


def _code_box(rows: int) -> forms.Textarea:
    return forms.Textarea(attrs={"rows": rows, "spellcheck": "false"})


def _keep_in_box(form: forms.BaseForm, box: str, text: str) -> None:
    """Show an upload's text if the form comes back, since a browser cannot refill a file field."""
    form.data = {**{name: form.data[name] for name in form.data}, box: text}


class ImportForm(forms.Form):
    name = forms.CharField(
        max_length=64,
        validators=[validate_name],
        help_text="Under a name that is taken, it becomes the next revision.",
    )
    text = forms.CharField(
        label="Paste the file",
        required=False,
        strip=False,
        widget=_code_box(14),
        help_text="topology.conf, topology.yaml, or what “scontrol show topology” prints.",
    )
    file = forms.FileField(label="Or upload it", required=False, allow_empty_file=True)
    nodes = forms.CharField(
        label="The cluster's nodes",
        required=False,
        help_text="Optional: a hostlist in slurm.conf's order, to find missing and misspelt nodes.",
    )
    # The ids of the latest revision when Revise was opened, and of one that may be replaced.
    latest = forms.IntegerField(required=False, max_value=2**62, widget=forms.HiddenInput)
    confirmed = forms.IntegerField(required=False, widget=forms.HiddenInput)

    folded = ("latest", "confirmed")

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if upload := given.pop("file", None):
            _keep_in_box(self, "text", text := files.decode(upload.read()))
            return given | {"text": text, "filename": upload.name}
        return given | {"text": given.get("text", "").replace("\r\n", "\n")}


class CheckForm(forms.ModelForm[RouteCheck]):
    log_file = forms.FileField(label="Or upload the log", required=False)

    class Meta:
        model = RouteCheck
        fields = ["targets", "slurm_version", "tree_width", "route_tree", "log"]
        widgets = {"targets": forms.TextInput, "log": _code_box(6)}

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if upload := given.pop("log_file", None):
            given["log"] = files.decode(upload.read()).replace("\0", "")
            _keep_in_box(self, "log", route_log.only_route_lines(given["log"]).strip())
        return given
