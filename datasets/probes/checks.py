"""Checks a dataset: the loader's trials and the vocabulary on each split, and then overlap."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, TypedDict

from bytewindows import BACKEND, Loader
from datasets.probes import suspicions, trials
from datasets.probes.base import Progress, SplitRange, sub_progress
from datasets.probes.overlap import Overlap, overlap
from datasets.probes.shards import Shards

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
    shards: Shards,
    splits: Sequence[SplitRange],
    seq_len: int,
    max_overlap: float,
    progress: Progress,
    vocab_size: int | None = None,
    loader_type: type[Loader] = Loader,
) -> dict[str, Any]:
    findings: list[CheckFinding] = []
    for n, each in enumerate(splits, start=1):
        with shards.open() as corpus:  # What stays mapped counts as this process's memory.
            split = corpus.split(each["offset"], each["length"], seq_len)
            loader = loader_type(split, min(BATCH_SIZE, split.n_windows), seed=0, dtype="int64")
            findings += _run_trials(loader, shards, each["name"])
        findings += [_vocabulary(shards, each, vocab_size)] if vocab_size else []
        progress(TRIALS_SHARE * n / len(splits))

    pairs, shares, examples = list(combinations(splits, 2)), [], []
    total, done = sum(a["length"] + b["length"] for a, b in pairs), 0
    comparing = sub_progress(progress, TRIALS_SHARE, 1)
    for earlier, later in pairs:
        began, done = done, done + earlier["length"] + later["length"]
        report = sub_progress(comparing, began / total, done / total)
        found = overlap(shards, earlier, later, seq_len, report)
        findings.append(_overlap_finding(found, earlier["name"], later["name"], max_overlap))
        names = {"split": later["name"], "first_split": earlier["name"]}
        shares.append(names | {"share": found.share})
        examples += [{**names, **each} for each in found.examples]
    with_first = (each for each in shares if each["first_split"] == splits[0]["name"])
    return outcome(findings) | {
        "overlap": {each["split"]: each["share"] for each in with_first},
        "overlaps": shares,
        "examples": examples,
        "warnings": suspicions.warnings(shards),
        "token_type": shards.token_type,
    }


def outcome(findings: Sequence[CheckFinding]) -> dict[str, Any]:
    """Build a check's stored result from its findings."""
    passed = all(each["passed"] for each in findings)
    empty: dict[str, Any] = {"overlap": {}, "overlaps": [], "examples": [], "warnings": []}
    return {"passed": passed, "checks": findings, **empty, "backend": BACKEND}


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-6 or not share else "under 0.0001%"


def _run_trials(loader: Loader, shards: Shards, split: str) -> Iterator[CheckFinding]:
    for code, (claim, trial) in trials.TRIALS.items():
        try:
            passed, evidence = True, trial(loader, shards)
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


def _vocabulary(shards: Shards, split: SplitRange, vocab_size: int) -> CheckFinding:
    """Read every token, since one id too large is enough to stop a training run."""
    highest, beyond, first = 0, 0, ""
    for offset, length in shards.chunks(split):
        tokens = shards.read(offset, length)
        highest = max(highest, largest := int(tokens.max()))
        if largest >= vocab_size:
            is_beyond = tokens >= vocab_size
            beyond, at = beyond + int(is_beyond.sum()), int(is_beyond.argmax())
            first = first or f"{tokens[at]:,}, at {shards.place(offset + at)}"
    evidence = f"the highest of all {split['length']:,} ids is {highest:,}"
    if beyond:
        evidence = f"{beyond:,} of {split['length']:,} ids lie beyond the vocabulary, first {first}"
    return CheckFinding(
        code="vocabulary",
        claim=f"Every id is below {vocab_size:,}",
        split=split["name"],
        passed=not beyond,
        evidence=evidence,
        sampled=False,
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
