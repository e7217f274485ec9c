"""Starts and performs the checks and benchmarks of datasets."""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from bytewindows import Windows
from core.errors import Conflict
from core.models import RunState
from core.services import runs
from datasets import child, splits, stamps
from datasets.models import Benchmark, Check, Dataset
from datasets.probes import checks
from datasets.services.corpora import require_manager

MAX_POINTS = 64
MAX_TOKENS_IN_A_BATCH = 1 << 24


def start_check(dataset: Dataset, *, by: User, **options: Any) -> Check:
    """Queue a check. Only the owner and admins may, as its result decides whether jobs start."""
    require_manager(by, dataset)
    check = Check(dataset=dataset, version=dataset.version, by=by, **options)
    for split in sorted(dataset.layout, key=lambda split: split["length"]):
        splits.require_window(dataset.files, split, check.seq_len)
    return runs.start(check)


def check(run: Check, progress: runs.Progress) -> dict[str, Any]:
    dataset = run.dataset
    if run.version != dataset.version:
        raise runs.RunFailed("Another file was accepted after this check was asked for.")
    arguments = {"splits": dataset.layout, "seq_len": run.seq_len, "max_overlap": run.max_overlap}
    arguments |= {"vocab_size": dataset.vocab_size, **_files(dataset)}
    if not (change := _change(dataset)):
        try:
            result = child.probe("check", progress, **arguments)
        except runs.RunFailed:
            if not (change := _change(dataset)):
                raise
    if change := change or _change(dataset):
        claim = "The file is the one that was registered"
        finding = checks.CheckFinding(
            code="unchanged", claim=claim, split="", passed=False, evidence=change, sampled=False
        )
        result = checks.outcome([finding])
    return {"result": result}


def apply_check_result(run: Check) -> None:
    """Mark the dataset as passed or failing, unless a later check has already done so."""
    run.refresh_from_db()
    later = run.dataset.checks.filter(pk__gt=run.pk, state=RunState.DONE)
    if _is_conclusive(run) and not any(map(_is_conclusive, later)):
        same_version = Dataset.objects.filter(pk=run.dataset_id, version=run.version)
        same_version.update(passed=run.result and run.result["passed"])


def _is_conclusive(run: Check) -> bool:
    """Whether the check examined the registered file, and not one that had changed."""
    return bool(run.result and run.result["checks"][0]["code"] != "unchanged")


def start_benchmark(
    dataset: Dataset, *, by: User, seq_lens: Iterable[int], batch_sizes: Iterable[int]
) -> Benchmark:
    lengths, sizes, first = sorted(set(seq_lens)), sorted(set(batch_sizes)), dataset.layout[0]
    if len(lengths) * len(sizes) > MAX_POINTS:
        raise ValidationError(f"A sweep has at most {MAX_POINTS} pairs of length and batch size.")
    largest = f"A batch of {sizes[-1]:,} × {lengths[-1]:,}"
    if lengths[-1] * sizes[-1] > MAX_TOKENS_IN_A_BATCH:
        raise ValidationError(f"{largest} is over the limit of {MAX_TOKENS_IN_A_BATCH:,} tokens.")
    if (
        Windows(dataset.files.sizes, first["offset"], first["length"], lengths[-1]).count
        < sizes[-1]
    ):
        has = f"{first['name']}'s {first['length']:,} {dataset.unit}s"
        raise ValidationError(f"{largest} needs more windows than {has} give.")
    if change := dataset.describe_change():
        raise Conflict(f"{dataset} has changed: {change}.")
    return runs.start(Benchmark(dataset=dataset, by=by, seq_lens=lengths, batch_sizes=sizes))


def benchmark(run: Benchmark, progress: runs.Progress) -> dict[str, Any]:
    dataset, sweep = run.dataset, {"seq_lens": run.seq_lens, "batch_sizes": run.batch_sizes}
    if change := _change(dataset):
        raise runs.RunFailed(f"{dataset} has changed: {change}.")
    split = dataset.layout[0]
    return {"result": child.probe("sweep", progress, split=split, **_files(dataset), **sweep)}


def _files(dataset: Dataset) -> dict[str, Any]:
    return {"shards": dataset.files.all, "token_type": dataset.token_type}


def _change(dataset: Dataset) -> str:
    """Look at the files afresh, which a run has the time for."""
    now = stamps.read(dataset.location)
    return stamps.describe_change(dataset.location, dataset.files.all, now)
