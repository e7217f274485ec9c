from typing import Any

from django import forms
from django.contrib.auth.models import Group, User

from core.forms import ChangesOnly
from scheduler import executors
from scheduler.forecasting import replays
from scheduler.forms.fields import EnvironmentField, NamesField
from scheduler.models import Policy, Pool, Quota, Share
from scheduler.models.forecasts import PreemptionChange, QuotaChange
from scheduler.models.pools import BY_KIND, CONTROL, FIXED, SETTINGS
from scheduler.services import quotas


class NamespaceFields(forms.Form):
    namespaces = NamesField(required=False, help_text="Those whose Jobs and Workflows it queues.")
    namespace_owners = EnvironmentField(
        label="Owners",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false", "placeholder": "namespace=user"}),
        help_text="A line for each namespace whose objects are one user's. Others have no owner.",
    )


class PoolAdminForm(NamespaceFields, ChangesOnly, forms.ModelForm[Pool]):
    folded: tuple[str, ...] = CONTROL
    """A request that lacks one of these numbers leaves it as it is."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in self.folded if self.is_bound else ():
            if self.fields[name].required and name not in self.data:
                self.fields[name].disabled = True


class PoolForm(PoolAdminForm):
    folded_summary = "Preemption, confinement, quarantine, resets and timers"

    class Meta:
        model = Pool
        fields = SETTINGS
        widgets = {"groups": forms.CheckboxSelectMultiple}
        help_texts = {
            "policy": "Backfill lets a job go early if that cannot delay the first in line. It "
            "works best where jobs have time limits. Short jobs first is backfill that also orders "
            "by expected run time."
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["topology"].empty_label = "None"  # type: ignore[attr-defined]
        if self.instance.pk:
            for name in FIXED:
                self.fields[name].disabled = True
        else:
            del self.fields["as_shown"]
        # A new pool of an outside system comes from that system's own page, or takes defaults.
        own = [each for each in executors.registered() if not each.setup_page]
        kinds = [self.instance.kind] if self.instance.pk else own
        for name in set(BY_KIND).difference(*(kind.settings for kind in kinds)):
            del self.fields[name]
        self.folded = tuple(name for name in self.folded if name in self.fields)

    @property
    def is_unfolded(self) -> bool:
        pool = self.instance
        return bool(self.errors or pool.preemption or pool.quarantine or pool.reset_s)


def _user_field(**options: Any) -> "forms.ModelChoiceField[User]":
    return forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput,
        error_messages={"invalid_choice": "There is no such user."},
        **options,
    )


class QuotaForm(ChangesOnly, forms.ModelForm[Quota]):
    user = _user_field(required=False, help_text="With no user and no group, it is for each user.")
    group = forms.ModelChoiceField(
        Group.objects.order_by("name"),
        required=False,
        empty_label="None",
        help_text="For all of its members together.",
    )
    field_order = ["user", "group"]

    class Meta:
        model = Quota
        fields = quotas.LIMITS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in quotas.LIMITS:
            self.fields[name].help_text = (
                "Empty is any number." if self.initial else "Empty keeps it as it is."
            )

    def given(self) -> dict[str, Any]:
        """Return whose quota it is, and the limits that were typed in or cleared."""
        whose = {name: self.cleaned_data[name] for name in ("user", "group")}
        is_the_one_shown = all(self.initial.get(name, False) == to for name, to in whose.items())
        filled_in = {name: to for name, to in self.cleaned_data.items() if to is not None}
        limits = self.changes if is_the_one_shown else filled_in
        return whose | {name: limits[name] for name in quotas.LIMITS if name in limits}


class ShareForm(forms.ModelForm[Share]):
    user = _user_field()
    field_order = ["user"]

    class Meta:
        model = Share
        fields = ["weight"]


class ReplayForm(forms.Form):
    pool = forms.ModelChoiceField(
        Pool.objects.all(),
        to_field_name="name",
        required=False,
        empty_label="None: a trace",
        label="A pool's history",
    )
    days = forms.IntegerField(
        label="Of the last (days)",
        initial=replays.DEFAULT_DAYS,
        required=False,
        min_value=1,
        max_value=replays.MAX_DAYS,
    )
    file = forms.FileField(
        label="Or a trace",
        required=False,
        help_text="In the Standard Workload Format, plain or gzip.",
    )
    policies = forms.MultipleChoiceField(
        choices=Policy.choices, initial=Policy.values, widget=forms.CheckboxSelectMultiple
    )
    node = forms.CharField(
        label="More nodes like", required=False, max_length=128, help_text="One of the pool's."
    )
    more_nodes = forms.RegexField(
        r"^-?[0-9]{1,9}([ ,]+-?[0-9]{1,9})*$",
        label="How many more",
        required=False,
        strip=True,
        help_text="Below zero, fewer. By default 1, 2, 4.",
        error_messages={"invalid": "Write whole numbers, such as -1, 2, 4."},
    )
    quotas = forms.MultipleChoiceField(
        choices=QuotaChange.choices, required=False, widget=forms.CheckboxSelectMultiple
    )
    preemption = forms.MultipleChoiceField(
        choices=PreemptionChange.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Each of these changes is tried by itself, under the pool's own policy.",
    )

    def clean_more_nodes(self) -> list[int]:
        return list(map(int, self.cleaned_data["more_nodes"].replace(",", " ").split()))
