from django import forms

from core.validators import MAX_INT


class ChartOptionsForm(forms.Form):
    """The grouping and zoom of a run's charts. A bad value in the URL gives the default."""

    by = forms.ChoiceField(choices=[(by, f"By {by}") for by in ("step", "task", "host")])
    start = forms.IntegerField(min_value=-MAX_INT, max_value=MAX_INT)
    end = forms.IntegerField(min_value=-MAX_INT, max_value=MAX_INT)


class ConnectForm(forms.Form):
    clusters = forms.CharField(
        label="Cluster",
        max_length=1000,
        help_text="Its ClusterName in slurm.conf. Separate several with commas.",
    )

    def clean_clusters(self) -> list[str]:
        return str(self.cleaned_data["clusters"]).replace(",", " ").split()


class ProfileImportForm(forms.Form):
    file = forms.FileField(
        help_text="Line protocol, plain or gzipped, as from “influx_inspect export”."
    )
    cluster = forms.CharField(max_length=64, help_text="For lines without a cluster tag.")
