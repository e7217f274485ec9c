import difflib
import pwd
from typing import Any

from django import forms

from scheduler.models import UnixAccount


class UnixAccountForm(forms.ModelForm[UnixAccount]):
    only_on_nodes = forms.BooleanField(
        required=False,
        label="It exists only on the nodes",
        help_text="Otherwise this server must know it, which catches a misspelt name.",
    )

    class Meta:
        model = UnixAccount
        fields = ["user", "name"]

    def clean(self) -> dict[str, Any]:
        super().clean()
        name = self.cleaned_data.get("name")
        if name and "name" in self.changed_data and not self.cleaned_data["only_on_nodes"]:
            try:
                pwd.getpwnam(name)
            except KeyError:
                near = difflib.get_close_matches(name, [each.pw_name for each in pwd.getpwall()], 1)
                hint = f" Did you mean {near[0]}?" if near else ""
                self.add_error("name", f"This server has no account called {name}.{hint}")
        return self.cleaned_data
