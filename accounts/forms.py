from typing import Any

from django import forms
from django.contrib.auth.models import Group, User

from accounts.services.imports import COLUMNS
from accounts.services.users import TheirJobs
from core.forms import ChangesOnly
from core.spreadsheets import NotText, decoded

MAX_FILE_BYTES = 4 << 20


class UserForm(ChangesOnly, forms.ModelForm[User]):
    unix_account = forms.CharField(
        required=False, help_text="Their jobs run as this, on nodes whose worker is root."
    )

    class Meta:
        model = User
        fields = ["username", "email", "first_name", "last_name", "groups", "is_staff"]
        labels = {"is_staff": "Is an admin"}
        help_texts = dict.fromkeys(["username", "groups", "is_staff"], "")
        widgets = {"groups": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not Group.objects.exists():
            del self.fields["groups"]
        if self.instance.pk:
            del self.fields["username"]
            self.initial["unix_account"] = str(getattr(self.instance, "unix_account", ""))


class ImportForm(forms.Form):
    file = forms.FileField(label="CSV file", help_text=f"Its columns: {', '.join(COLUMNS)}.")
    invite = forms.BooleanField(label="Invite the new users", required=False, initial=True)

    def clean_file(self) -> str:
        if (file := self.cleaned_data["file"]).size > MAX_FILE_BYTES:
            raise forms.ValidationError(f"It is over the limit of {MAX_FILE_BYTES >> 20} MB.")
        try:
            return decoded(file.read())
        except NotText as error:
            raise forms.ValidationError(str(error)) from None


class DeactivateForm(forms.Form):
    jobs = forms.ChoiceField(
        label="Their jobs", choices=TheirJobs, widget=forms.RadioSelect({"class": "stacked"})
    )


class ResetForm(forms.Form):
    email = forms.EmailField(label="Your email address", max_length=254)


class ApprovalForm(forms.Form):
    """What `shunter login` puts in its link."""

    name = forms.CharField(max_length=100)
    digest = forms.RegexField(r"\A[0-9a-f]{64}\Z")
    ending = forms.RegexField(r"\A[0-9a-f]{4}\Z")
