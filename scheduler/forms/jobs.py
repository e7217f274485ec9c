from contextlib import suppress
from typing import Any

from django import forms
from django.contrib.auth.models import User

from core.forms import ChangesOnly
from core.validators import validate_not_utf16
from datasets.models import Dataset
from scheduler import executors
from scheduler.forms.fields import (
    EnvironmentField,
    JobIdsField,
    LabelsField,
    MomentField,
    PairsField,
    SbatchOptionsField,
    SignalField,
)
from scheduler.models import Job, JobArray, Launch, Pool
from scheduler.models.jobs import usual_retry_on
from scheduler.models.states import RETRYABLE
from scheduler.queries.access import pools_open_to
from scheduler.sbatch import directives, options, request
from scheduler.services import rules
from scheduler.services.job_spec import JobSpec

DEFAULT_POOL = "default"
REQUEST = ("priority", "nodes", "cpus", "memory_mb", "gpus", "time_limit_s")
WAITS = ("not_before", "after", "after_outcome")
WHERE = ("labels", "nodelist", "exclude", "exclusive")
RUNS = ("profile_interval_s", "retries", "retry_on", *rules.CONTROLS)
ORIGIN = ("link", "metadata")


class JobForm(forms.ModelForm[Job]):
    pool = forms.ModelChoiceField(Pool.objects.none(), to_field_name="name", empty_label=None)
    labels = LabelsField(
        label="Node labels", required=False, help_text="It runs only on nodes that have them all."
    )
    exclusive = forms.TypedChoiceField(
        label="Its nodes",
        required=False,
        choices=[(False, "May run other jobs too"), (True, "Are its own, whole")],
        coerce=lambda text: text == "True",
        empty_value=False,  # type: ignore[arg-type]
    )
    not_before = MomentField(
        label="Not before (UTC)",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
    )
    after = JobIdsField(
        label="After jobs", required=False, help_text="Such as 12, 15-20, or a3 for array 3."
    )

    preemptible = forms.TypedChoiceField(
        label="When a more urgent job comes, it",
        required=False,
        choices=[(False, "Is never stopped"), (True, "May be preempted, and run again")],
        coerce=lambda text: text == "True",
        empty_value=False,  # type: ignore[arg-type]
    )
    checkpoint_signal = SignalField(
        required=False, help_text="Such as USR1. It comes in place of SIGTERM if it is preempted."
    )
    warning_signal = SignalField(required=False, help_text="It comes ahead of its time limit.")

    needs_no_command = False
    """If so, only the pools that run no commands are offered."""
    folded = (*WHERE, *WAITS, "array", "array_cap", *RUNS, "launch", "sbatch", *ORIGIN)
    """Shown under “More options”. A request that lacks one leaves it as it is."""

    class Meta:
        model = Job
        fields = ["pool", "name", *REQUEST, "dataset", *WHERE, *WAITS, *RUNS]
        widgets = {"nodelist": forms.TextInput, "exclude": forms.TextInput}

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        kinds = [
            e.name
            for e in executors.registered()
            if not (self.needs_no_command and e.runs_commands)
        ]
        open_to_them = pools_open_to(user).filter(executor__in=kinds, read_only=False)
        self.fields["pool"].queryset = open_to_them  # type: ignore[attr-defined]
        names = {*Dataset.objects.values_list("name", flat=True), self.initial.get("dataset") or ""}
        choices = [(name, name or "None") for name in sorted(names | {""})]
        self.fields["dataset"].widget = forms.Select(choices=choices)
        if len(choices) == 1:
            del self.fields["dataset"]
        if "retry_on" in self.fields:
            self.fields["retry_on"] = forms.MultipleChoiceField(
                choices=[(state.value, state.label) for state in RETRYABLE],
                widget=forms.CheckboxSelectMultiple,
                initial=usual_retry_on,
            )
        for name in self.fields.keys() & self.folded:
            self.fields[name].required &= name in self.data

    def clean(self) -> dict[str, Any]:
        lacking = set(self.folded) - self.data.keys()
        cleaned = {name: to for name, to in self.cleaned_data.items() if name not in lacking}
        # The field has no fraction of a second, which should not count as a change.
        old = self.initial.get("not_before")
        if old and cleaned.get("not_before") == old.replace(microsecond=0):
            cleaned["not_before"] = old
        return cleaned

    def given(self) -> dict[str, Any]:
        return self.cleaned_data

    @property
    def is_unfolded(self) -> bool:
        in_use = ("labels", "nodelist", "exclude", "not_before", "after", "array", "sbatch")
        has_errors = bool(self.errors.keys() & self.folded)
        shown = self.fields.keys() & {*in_use, *ORIGIN, *rules.CONTROLS}
        return has_errors or any(
            self[name].value() not in ("", None, False, "False") for name in shown
        )


class ChangeForm(ChangesOnly, JobForm):
    pass


class NewJobForm(JobForm):
    metadata = PairsField(required=False, help_text="Shown on its page, and can be searched for.")

    def clean_metadata(self) -> dict[str, str] | None:
        return self.cleaned_data["metadata"] or None


class NoCommandForm(NewJobForm):
    """Submits to a pool that only hands out resources."""

    needs_no_command = True
    preemptible = checkpoint_signal = warning_signal = None  # type: ignore[assignment]

    class Meta(JobForm.Meta):
        fields = [*(name for name in JobForm.Meta.fields if name not in RUNS), *ORIGIN]


class SubmitForm(NewJobForm):
    command = forms.CharField(
        required=False,
        strip=False,
        validators=[validate_not_utf16],
        widget=forms.Textarea(attrs={"rows": 7, "spellcheck": "false"}),
        help_text="A script, run by its shebang or else bash. Its #SBATCH lines fill in what you "
        "leave as it is below. Empty, in a pool that runs none.",
    )
    env = EnvironmentField(label="Environment", required=False)
    array = forms.CharField(
        required=False, help_text="A job for each index, such as 0-99, in SHUNTER_ARRAY_INDEX."
    )
    array_cap = forms.IntegerField(
        label="At most so many at once", required=False, min_value=1, max_value=2**31 - 1
    )

    launch = forms.ChoiceField(
        label="On several nodes, it runs",
        required=False,
        choices=[("", "Once with #SBATCH lines, or else on each"), *Launch.choices],
    )
    sbatch = SbatchOptionsField(
        label="Options for sbatch", required=False, help_text="They win over the script's lines."
    )

    class Meta(JobForm.Meta):
        fields = [
            *("pool", "name", "image", "command"),
            *JobForm.Meta.fields[2:],
            *("workdir", "env", *ORIGIN),
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not any(pool.kind.runs_images for pool in self.fields["pool"].queryset):  # type: ignore[attr-defined]
            del self.fields["image"]

    def given(self) -> dict[str, Any]:
        """Return what was asked. A field that is left at its default yields to the script."""
        given = {name: value for name, value in self.cleaned_data.items() if value != ""}
        if not (given.get("sbatch") or directives.has_any(given.get("command", ""))):
            return given
        defaults = vars(JobSpec(pool=Pool()))
        given = {name: value for name, value in given.items() if value != defaults[name]}
        return given | {"sbatch": given.get("sbatch") or {}, "pool": self._pool(given)}

    def _pool(self, given: dict[str, Any]) -> Pool:
        """Return the script's partition if it is a pool, unless the form has another than usual."""
        chosen: Pool = given["pool"]
        with suppress(ValueError):  # Reading the script reports it.
            lines = directives.read(given.get("command", "")).options
            named = request.pool(options.merged(lines, given.get("sbatch") or {}))
            if named and chosen.name == DEFAULT_POOL:
                return Pool.objects.filter(name=named).first() or chosen
        return chosen


class CapForm(forms.ModelForm[JobArray]):
    class Meta:
        model = JobArray
        fields = ["cap"]


class PartForm(forms.ModelForm[Job]):
    """Changes only the fields that are sent: a new priority, or a suggestion."""

    pool = forms.ModelChoiceField(Pool.objects.all(), to_field_name="name")

    class Meta:
        model = Job
        fields = ["pool", *REQUEST, "preemptible"]

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.fields = {name: field for name, field in self.fields.items() if name in data}
