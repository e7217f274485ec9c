from typing import Any

from django import forms

from core.validators import MAX_INT, validate_name
from datasets import splits
from datasets.models import MAX_SEQ_LEN, Check, Dataset, TokenType

MAX_BATCH_SIZE = 1 << 16


class SplitsFormField(forms.CharField):
    def clean(self, value: Any) -> object:
        return splits.from_text(super().clean(value))


class NumbersFormField(forms.CharField):
    """Takes whole numbers, separated by commas or spaces."""

    def clean(self, value: Any) -> list[int]:
        each = forms.IntegerField(min_value=1, max_value=MAX_SEQ_LEN)
        return [each.clean(word) for word in super().clean(value).replace(",", " ").split() or [""]]


class RegisterForm(forms.Form):
    name = forms.CharField(max_length=64, validators=[validate_name])
    path = forms.CharField(required=False, max_length=4095)
    file = forms.FileField(required=False, label="Or a file to upload")
    token_type = forms.ChoiceField(
        choices=[("", "As its header says, or else bytes"), *TokenType.choices],
        required=False,
        help_text="nanoGPT's files have uint16 tokens, and no header.",
    )
    vocab_size = forms.IntegerField(
        label="Vocabulary size",
        required=False,
        min_value=1,
        max_value=2**32,
        help_text="A check then fails if any id is not below it.",
    )
    header = forms.IntegerField(
        label="Header (bytes)",
        required=False,
        min_value=0,
        max_value=MAX_INT,
        help_text="To skip in each file. Leave it empty for .npy files and llm.c's shards.",
    )
    splits = SplitsFormField(
        required=False,
        max_length=2000,
        help_text="Shares in file order (train=0.9, val=0.1), files (train=train*.bin, "
        "val=val.bin) or enwik8. By default, files named after splits, or else 0.9, 0.05 and 0.05.",
    )

    def __init__(self, *args: Any, roots: list[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields[
            "path"
        ].help_text = f"A file, a folder or a pattern such as *.bin, inside {' or '.join(roots)}."
        if not roots:
            del self.fields["path"]
            self.fields["file"] = forms.FileField(
                help_text="To use a file where it lies, an admin must set SHUNTER_DATASET_ROOTS."
            )


class ReplaceForm(forms.Form):
    file = forms.FileField(
        help_text="The present file is deleted. Jobs wait until the new one has passed a check."
    )


class DatasetCheckForm(forms.ModelForm[Check]):
    """Takes the overlap in percent, as the results give it. The model and the API take a share."""

    max_overlap_percent = forms.DecimalField(
        label="Overlap allowed (%)",
        initial=1,
        min_value=0,
        max_value=100,
        help_text="Of a later split's windows, how many may also occur in an earlier one.",
    )

    class Meta:
        model = Check
        fields = ["seq_len"]

    def options(self) -> dict[str, Any]:
        given = self.cleaned_data
        share = float(given["max_overlap_percent"] / 100)
        return {"seq_len": given["seq_len"], "max_overlap": share}


class BenchmarkForm(forms.Form):
    seq_lens = NumbersFormField(label="Sequence lengths", max_length=1000, initial="128, 512, 2048")
    batch_sizes = NumbersFormField(label="Batch sizes", max_length=1000, initial="8, 32, 128")


class BatchForm(forms.Form):
    """A loader's arguments, from a URL. Those that are missing get their defaults."""

    split = forms.ChoiceField()
    seq_len = forms.IntegerField(label="Length", min_value=1, max_value=MAX_SEQ_LEN, initial=64)
    stride = forms.IntegerField(min_value=1, max_value=MAX_INT, initial=1)
    batch_size = forms.IntegerField(min_value=1, max_value=MAX_BATCH_SIZE, initial=8)
    seed = forms.IntegerField(min_value=0, initial=0)
    epoch = forms.IntegerField(min_value=0, initial=0)
    step = forms.IntegerField(min_value=0, initial=0)
    rank = forms.IntegerField(min_value=0, initial=0)
    world_size = forms.IntegerField(min_value=1, initial=1)
    start = forms.IntegerField(min_value=0, initial=0)

    def __init__(self, given: dict[str, Any], dataset: Dataset) -> None:
        defaults = {name: field.initial for name, field in self.base_fields.items()}
        defaults["split"] = dataset.layout[0]["name"]
        super().__init__(defaults | {name: value for name, value in given.items() if value != ""})
        self.fields["split"] = forms.ChoiceField(choices=[(name, name) for name in dataset.ranges])
