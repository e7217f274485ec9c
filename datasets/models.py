from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from core.models import Run
from core.validators import between, validate_name
from datasets import files
from datasets.probes.base import SplitRange

MAX_SEQ_LEN = 1 << 20


class DatasetState(models.TextChoices):
    UNCHECKED = "unchecked", "Unchecked"
    PASSED = "passed", "Passed"
    FAILING = "failing", "Failing"
    CHANGED = "changed", "Changed"


class DatasetStatus(NamedTuple):
    state: DatasetState
    problem: str = ""
    """Why jobs cannot use the dataset, worded to follow its name in a sentence."""


class Dataset(models.Model):
    """A file, cut into splits. Its survey and checks hold while the file's stamp is unchanged."""

    name = models.CharField(max_length=64, unique=True, validators=[validate_name])
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    path = models.CharField(max_length=4095)
    is_upload = models.BooleanField(default=False)
    asked_splits = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    version = models.IntegerField(default=1, help_text="Counts the files that were accepted.")
    stamp = models.JSONField()
    doubted_stamp = models.JSONField(
        null=True, help_text="The last other one that was looked into."
    )
    layout = models.JSONField()
    contents = models.JSONField(null=True, help_text="The result of this version's survey.")
    passed = models.BooleanField(null=True, help_text="By this version's latest check.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.name])

    @property
    def known_stamp(self) -> files.FileStamp:
        return files.FileStamp(*self.stamp)

    @property
    def size(self) -> int:
        return self.known_stamp.size

    @property
    def is_private(self) -> bool:
        return files.is_private(self.path)

    @property
    def ranges(self) -> dict[str, SplitRange]:
        return {each["name"]: each for each in self.layout}

    @property
    def described_splits(self) -> list[dict[str, Any]]:
        """Each split's range, with its histogram and entropy once the survey is done."""
        found = (self.contents or {}).get("splits", {})
        return [each | found.get(each["name"], {}) for each in self.layout]

    @cached_property
    def status(self) -> DatasetStatus:
        """The dataset's status. It stats the file, so that no job starts just after a change."""
        if change := self.describe_change():
            return DatasetStatus(DatasetState.CHANGED, f"has changed: {change}")
        if self.passed is None:
            return DatasetStatus(
                DatasetState.UNCHECKED, "is unchecked: it has not passed a check yet"
            )
        if not self.passed:
            return DatasetStatus(DatasetState.FAILING, "is failing: its latest check found a fault")
        return DatasetStatus(DatasetState.PASSED)

    def describe_change(self) -> str:
        """Say how the file has changed since it was registered, or return ""."""
        if isinstance(now := files.stamp(self.path), str):
            return now
        if now.size != self.size:
            return f"its file had {self.size:,} bytes, and now has {now.size:,}"
        return "" if now == self.known_stamp else "its file has been written to or replaced"


class DeletedDataset(models.Model):
    """Who last owned a name. While other users' jobs name it, only they may register it again."""

    name = models.CharField(max_length=64, unique=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return self.name


class Survey(Run):
    """Records a file's hash and histograms, or checks whether a new stamp means new contents."""

    TASK = "datasets.survey"

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="surveys")
    version = models.IntegerField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"survey {self.pk}"


class Check(Run):
    """Tests that the loader samples a dataset correctly, and that its splits do not overlap."""

    TASK = "datasets.check"

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="checks")
    version = models.IntegerField()
    seq_len = models.IntegerField(
        "sequence length", default=512, validators=between(1, MAX_SEQ_LEN)
    )
    max_overlap = models.FloatField(
        "overlap allowed",
        default=0.01,
        validators=between(0, 1),
        help_text="The share of a later split's windows that may also occur in the first.",
    )

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"check {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("dataset-check", args=[self.pk])


class Benchmark(Run):
    """Measures the loader's speed on a dataset."""

    TASK = "datasets.benchmark"
    QUEUE = "benchmarks"

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="benchmarks")
    seq_lens = models.JSONField()
    batch_sizes = models.JSONField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"benchmark {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("dataset-benchmark", args=[self.pk])
