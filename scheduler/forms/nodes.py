from typing import Any

from django import forms

from core.forms import ChangesOnly
from core.validators import MAX_INT
from scheduler.forms.fields import LabelsField, PairsField
from scheduler.models import Job, Node, Pool
from scheduler.services.nodes import MAX_REASON_LENGTH

SIZE = ("cpus", "memory_mb", "gpus")


class LabelsForm(forms.Form):
    labels = LabelsField(required=False, help_text="For jobs to require, such as a100, infiniband.")


class NodeFieldsForm(LabelsForm, forms.ModelForm[Node]):
    attributes = PairsField(
        required=False,
        help_text="Such as address=10.0.0.7. Only admins and the rig's holder see the values.",
    )

    class Meta:
        model = Node
        fields = SIZE

    def __init__(self, *args: Any, pool: Pool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not pool.kind.is_renewed:
            del self.fields["attributes"]


class AddNodesForm(NodeFieldsForm):
    name = forms.CharField(label="Names", help_text="One name, or a hostlist such as rig[01-16].")
    field_order = ["name"]


class ChangeNodeForm(ChangesOnly, NodeFieldsForm):
    def __init__(self, data: Any, node: Node) -> None:
        shown = {name: getattr(node, name) for name in (*SIZE, "labels", "attributes")}
        super().__init__(data, initial=shown, pool=node.pool)
        for name in SIZE if node.token_digest else ():  # Its worker reports these.
            del self.fields[name]


class DrainForm(forms.Form):
    reason = forms.CharField(
        required=False,
        max_length=MAX_REASON_LENGTH,
        widget=forms.Textarea(attrs={"rows": 3, "autofocus": True}),
        help_text="Its jobs run on, and it gets no more. Anyone who is signed in can read this.",
    )


class BrokenForm(forms.Form):
    nodes = forms.MultipleChoiceField(label="Broken rigs", widget=forms.CheckboxSelectMultiple)
    reason = forms.CharField(
        label="What is wrong?",
        max_length=MAX_REASON_LENGTH,
        widget=forms.Textarea(attrs={"rows": 3}),
        help_text="It gets no more leases until an admin resumes it. Anyone can read this.",
    )

    def __init__(self, data: Any, job: Job) -> None:
        names = [each.node_name for each in job.placement]
        super().__init__(data, initial={"nodes": names if len(names) == 1 else []})
        self.fields["nodes"].choices = [(n, n) for n in names]  # type: ignore[attr-defined]


class MapRangeForm(forms.Form):
    offset = forms.IntegerField(required=False, min_value=0, max_value=MAX_INT)
    size = forms.IntegerField(required=False, min_value=1, max_value=MAX_INT)
