from typing import Any

from django import forms
from django.contrib.auth.models import User

from datasets.models import Dataset
from scheduler.access import pools_open_to
from scheduler.models import Executor, Job, Node, Pool
from scheduler.services import jobs, pools


class EnvironmentField(forms.CharField):
    """A `NAME=value` on each line."""

    widget = forms.Textarea(attrs={"rows": 3, "spellcheck": "false", "placeholder": "NAME=value"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map("=".join, value.items())) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str]:
        variables = {}
        for number, line in enumerate(super().clean(value).splitlines(), start=1):
            name, equals, text = line.strip().removeprefix("export ").partition("=")
            if equals:
                is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
                variables[name.strip()] = text[1:-1] if is_quoted else text
            elif name:
                raise forms.ValidationError(f"Line {number} has no “=”: write NAME=value.")
        return variables


class ChangeForm(forms.ModelForm[Job]):
    pool = forms.ModelChoiceField(Pool.objects.none(), to_field_name="name", empty_label=None)
    executors = list(Executor)

    class Meta:
        model = Job
        fields = jobs.CHANGEABLE

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        open_to_them = pools_open_to(user).filter(executor__in=self.executors)
        self.fields["pool"].queryset = open_to_them  # type: ignore[attr-defined]
        names = {*Dataset.objects.values_list("name", flat=True), self.initial.get("dataset") or ""}
        choices = [(name, name or "None") for name in sorted(names | {""})]
        self.fields["dataset"].widget = forms.Select(choices=choices)
        if len(choices) == 1:
            del self.fields["dataset"]
        # An empty field turns profiling off, but a request that lacks the field should not.
        if self.is_bound and "profile_interval_s" not in self.data:
            self.fields.pop("profile_interval_s", None)


class LeaseForm(ChangeForm):
    executors = [Executor.LEASE]

    class Meta:
        model = Job
        fields = [name for name in jobs.CHANGEABLE if name != "profile_interval_s"]


class SubmitForm(ChangeForm):
    command = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea(attrs={"rows": 7, "spellcheck": "false"}),
        help_text="A script, run by its shebang or else bash. Leave it empty in a lease pool.",
    )
    env = EnvironmentField(label="Environment", required=False)

    class Meta:
        model = Job
        fields = [*jobs.CHANGEABLE[:2], "command", *jobs.CHANGEABLE[2:], "workdir", "env"]


class PriorityForm(forms.ModelForm[Job]):
    class Meta:
        model = Job
        fields = ["priority"]


class PoolForm(forms.ModelForm[Pool]):
    class Meta:
        model = Pool
        fields = pools.SETTINGS
        widgets = {"groups": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            for name in pools.FIXED:
                self.fields[name].disabled = True
            del self.fields["trusted" if self.instance.is_lease else "lease_ttl_s"]


class NodesForm(forms.ModelForm[Node]):
    name = forms.CharField(label="Names", help_text="One name, or a hostlist such as rig[01-16].")
    field_order = ["name"]

    class Meta:
        model = Node
        fields = ["cpus", "memory_mb", "gpus"]
