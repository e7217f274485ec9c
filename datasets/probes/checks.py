"""Checks a dataset: runs the loader's trials on each split, then measures overlap."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from bytewindows import BACKEND, Corpus, Loader
from datasets.probes import trials
from datasets.probes.base import Progress, SplitRange, sub_progress
from datasets.probes.overlap import Overlap, overlap

BATCH_SIZE = 8
TRIALS_SHARE = 0.2


class CheckFinding(TypedDict):
    """The result of one trial on one split. These keys are stored, and shown in the API."""

    code: str
    claim: str
    split: str
    passed: bool
    evidence: str
    sampled: bool


def check(
    path: str,
    splits: Sequence[SplitRange],
    seq_len: int,
    max_overlap: float,
    progress: Progress,
    loader_type: type[Loader] = Loader,
) -> dict[str, Any]:
    findings: list[CheckFinding] = []
    overlaps, (first, *later) = {}, splits
    with Corpus(path) as corpus, Path(path).open("rb") as file:
        for n, each in enumerate(splits, start=1):
            split = corpus.split(each["offset"], each["length"], seq_len)
            loader = loader_type(split, min(BATCH_SIZE, split.n_windows), seed=0)
            findings += _run_trials(loader, file, each["name"])
            progress(TRIALS_SHARE * n / len(splits))
        corpus.close()  # What it has mapped would count as this process's memory.
        for n, each in enumerate(later):
            split_progress = sub_progress(
                sub_progress(progress, TRIALS_SHARE, 1), n / len(later), (n + 1) / len(later)
            )
            overlaps[each["name"]] = found = overlap(file, first, each, seq_len, split_progress)
            findings.append(_overlap_finding(found, first["name"], each["name"], max_overlap))
    return outcome(findings) | {
        "overlap": {name: found.share for name, found in overlaps.items()},
        "examples": [
            {"split": name, **each} for name, found in overlaps.items() for each in found.examples
        ],
    }


def outcome(findings: Sequence[CheckFinding]) -> dict[str, Any]:
    """Build a check's stored result from its findings."""
    passed = all(each["passed"] for each in findings)
    return {"passed": passed, "checks": findings, "overlap": {}, "examples": [], "backend": BACKEND}


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-6 or not share else "under 0.0001%"


def _run_trials(loader: Loader, file: BinaryIO, split: str) -> Iterator[CheckFinding]:
    for code, (claim, trial) in trials.TRIALS.items():
        try:
            passed, evidence = True, trial(loader, file)
        except trials.TrialFailed as fault:
            passed, evidence = False, trials.Evidence(str(fault), is_sampled=False)
        yield CheckFinding(
            code=code,
            claim=claim,
            split=split,
            passed=passed,
            evidence=evidence.text,
            sampled=evidence.is_sampled,
        )


def _overlap_finding(found: Overlap, first: str, later: str, max_overlap: float) -> CheckFinding:
    is_sampled = found.examined < found.windows
    among = f"{found.examined:,}{' evenly spaced' if is_sampled else ''} windows"
    return CheckFinding(
        code="overlap",
        claim=f"At most {percent(max_overlap)} of a later split's windows also occur in {first}",
        split=later,
        passed=found.share <= max_overlap,
        evidence=f"{found.found:,} of {among} ({percent(found.share)}) also occur in {first}",
        sampled=is_sampled,
    )
