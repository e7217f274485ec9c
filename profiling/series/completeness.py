"""Whether a run's figures are complete and of one job, and what to say if they are not."""

from enum import StrEnum
from typing import NamedTuple

from core.words import duration

RUNNING = "running"
LAST_SAMPLE_DUE_S = 10
"""How long after a job's ending its last sample may take, when nothing is down."""
SETTLED_AFTER_S = 120
SLACK_S = 5


class Figures(StrEnum):
    FINAL = "final"
    PENDING = "pending"
    PARTIAL = "partial"
    MIXED = "mixed"


class MixSign(StrEnum):
    """Why an import took a run for more than one job. These values are stored."""

    PAUSE = "pause"
    TAGS = "tags"
    DATABASES = "databases"

    @property
    def clause(self) -> str:
        return {
            "pause": "its samples have a long pause",
            "tags": "its samples name several SLUIDs or users",
            "databases": "its samples come from several databases",
        }[self]


class RunFacts(NamedTuple):
    """The attributes of a run that its time and completeness follow from. Times are Unix's."""

    started: float
    finished: float | None
    outcome: str
    earlier_tries_s: float
    nodes: int
    first_sample: int | None
    last_sample: int | None
    covered_s: float
    mix_sign: str
    is_own: bool
    has_new_samples: bool
    has_lost_samples: bool


class Completeness(NamedTuple):
    figures: Figures
    caveat: str = ""


def elapsed_s(run: RunFacts, now: float) -> float:
    """Return the time that goes with the run's other figures: that of all its tries."""
    if not run.outcome:
        return (run.last_sample or 0) - (run.first_sample or 0) + 1
    return run.covered_s / run.nodes if has_unknown_tries(run, now) else _known_s(run, now)


def has_unknown_tries(run: RunFacts, now: float) -> bool:
    """Whether it has samples from before its start. Their span counts too, as clocks differ."""
    return (
        bool(run.outcome)
        and (run.first_sample or 0) < run.started
        and run.covered_s / run.nodes > _with_slack(_known_s(run, now))
    )


def of(run: RunFacts, now: float) -> Completeness:
    """Classify a run's figures. docs/profiling.md gives the rules."""
    if run.outcome == RUNNING:
        return Completeness(Figures.PENDING, "The job is still running.")
    if run.has_new_samples:
        return Completeness(Figures.PENDING, "Its newest samples are not counted yet.")
    stops_short = _stops_short(run, now)
    is_surely_whole = run.finished and run.last_sample and not stops_short
    wait_s = LAST_SAMPLE_DUE_S if is_surely_whole else SETTLED_AFTER_S
    if now - (run.finished or run.last_sample or 0) < wait_s:
        return Completeness(Figures.PENDING, "More samples may still come.")
    if run.mix_sign:
        text = f"These figures may add up several jobs or tries: {MixSign(run.mix_sign).clause}."
        return Completeness(Figures.MIXED, text)
    if has_unknown_tries(run, now):
        text = "These figures include an earlier try, or an earlier job with the same id."
        return Completeness(Figures.MIXED, text)
    if stops_short:
        covered, whole = duration(run.covered_s / run.nodes), duration(_known_s(run, now))
        text = f"Its samples cover only {covered} of its {whole}, so it may have used more."
        return Completeness(Figures.PARTIAL, text if run.last_sample else "It has no samples.")
    if run.has_lost_samples:
        return Completeness(Figures.PARTIAL, "Some samples were lost, so it may have used more.")
    return Completeness(Figures.FINAL)


def _known_s(run: RunFacts, now: float) -> float:
    return run.earlier_tries_s + ((run.finished or now) - run.started)


def _stops_short(run: RunFacts, now: float) -> bool:
    """Whether its last samples are missing. Only Shunter's nodes promise one at the very end."""
    if not (run.last_sample and run.finished):
        return not run.last_sample
    return (
        run.is_own
        and run.last_sample < run.finished - SLACK_S
        and run.covered_s / run.nodes + SLACK_S < _known_s(run, now)
    )


def _with_slack(seconds: float) -> float:
    return seconds + max(seconds / 50, SLACK_S)
