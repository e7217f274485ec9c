import json
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from bytewindows.jobs import sizes_checksum
from core.models import Run
from core.validators import between, validate_name
from datasets import splits, stamps
from datasets.files import is_private
from datasets.probes.base import SplitRange
from datasets.probes.shards import Shard, Shards

MAX_SEQ_LEN = 1 << 20
SPEEDS = {"rate": "bytes_per_s"} | {n: f"{n}_bytes_per_s" for n in ("lowest", "highest", "slicing")}


class DatasetState(models.TextChoices):
    UNCHECKED = "unchecked", "Unchecked"
    PASSED = "passed", "Passed"
    FAILING = "failing", "Failing"
    CHANGED = "changed", "Changed"


class TokenType(models.TextChoices):
    UINT8 = "uint8", "Bytes"
    UINT16 = "uint16", "uint16 tokens"
    UINT32 = "uint32", "uint32 tokens"


class DatasetStatus(NamedTuple):
    state: DatasetState
    problem: str = ""
    """Why jobs cannot use the dataset, worded to follow its name in a sentence."""


class Dataset(models.Model):
    """Files of tokens, cut into splits. Its survey and checks hold while no stamp changes."""

    name = models.CharField(max_length=64, unique=True, validators=[validate_name])
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    path = models.CharField(max_length=4095, help_text="A file, a folder or a pattern.")
    is_upload = models.BooleanField(default=False)
    token_type = models.CharField(max_length=6, choices=TokenType, default=TokenType.UINT8)
    header = models.IntegerField(
        null=True, default=0, help_text="Bytes to skip in each file. Null if each says its own."
    )
    vocab_size = models.BigIntegerField("vocabulary size", null=True)
    asked_splits = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    version = models.IntegerField(default=1, help_text="Counts the files that were accepted.")
    shards = models.JSONField(default=list, help_text="Each file, in order, with stamp and hash.")
    doubted_stamp = models.JSONField(null=True, help_text="Of the last ones that were looked into.")
    warnings = models.JSONField(default=list)
    layout = models.JSONField()
    contents = models.JSONField(null=True, help_text="The result of this version's survey.")
    passed = models.BooleanField(null=True, help_text="By this version's latest check.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.name])

    @cached_property
    def files(self) -> Shards:
        shards = [Shard(*each) for each in self.shards]
        if self.is_upload:  # Restoring a backup may move it, and then rewrites only `path`.
            shards = [shards[0]._replace(path=self.path)]
        return Shards(shards, self.token_type)

    @property
    def is_sharded(self) -> bool:
        """Whether its path is a folder or a pattern, even with a single file."""
        return self.path != self.files.all[0].path

    @property
    def location(self) -> stamps.Location:
        patterns = splits.patterns(self.asked_splits) if self.is_sharded else ()
        return stamps.Location(self.path, self.is_sharded, tuple(patterns))

    @property
    def size(self) -> int:
        """In tokens."""
        return self.files.size

    @property
    def size_bytes(self) -> int:
        return sum(shard.size for shard in self.files.all)

    @property
    def unit(self) -> str:
        return self.files.unit

    @property
    def bin_width(self) -> int:
        return int((self.contents or {}).get("bin_width", 1))

    @property
    def sampled(self) -> bool:
        return bool((self.contents or {}).get("sampled"))

    @property
    def is_private(self) -> bool:
        return is_private(self.path)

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
        """The dataset's status. It stats the files, so that no job starts just after a change."""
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
        """Say how its files have changed since they were registered, or return ""."""
        return stamps.describe_change(self.location, self.files.all, stamps.current(self.location))

    def described_shards(self) -> list[dict[str, Any]]:
        shards = self.files
        return [
            {"name": each.name, "offset": start, "length": length, "sha256": each.sha256 or None}
            for each, start, length in zip(shards.all, shards.starts, shards.sizes, strict=True)
        ]

    def job_variables(self) -> dict[str, str]:
        """Return what tells a job of it. `bytewindows.job_split` reads these."""
        ranges = {each["name"]: [each["offset"], each["length"]] for each in self.layout}
        form = {name: getattr(self, name) for name in ("token_type", "header", "vocab_size")}
        form |= {"files": self.location.patterns, "sizes": sizes_checksum(self.files.sizes)}
        return {
            "SHUNTER_DATASET": self.path,
            "SHUNTER_DATASET_SPLITS": json.dumps(ranges),
            "SHUNTER_DATASET_FORMAT": json.dumps(form),
        }


class DeletedDataset(models.Model):
    """Who last owned a name. While other users' jobs name it, only they may register it again."""

    name = models.CharField(max_length=64, unique=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return self.name


class Survey(Run):
    """Records hashes and histograms, or checks whether a new stamp means new contents."""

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
        help_text="The share of a later split's windows that may also occur in an earlier one.",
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

    @property
    def unit(self) -> str:
        """What its speeds count, as they are written."""
        return "B" if (self.result or {}).get("token_bytes", 1) == 1 else "tok"

    @property
    def points(self) -> list[dict[str, Any]]:
        """Its points, each with its speeds in tokens a second."""
        result = self.result or {}
        width = result.get("token_bytes", 1)
        return [
            point | {name: point[key] / width for name, key in SPEEDS.items() if key in point}
            for point in result.get("points", [])
        ]
