"""Whether a node's failures are the node's fault, judged by how the same jobs fare elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Max, Q, QuerySet, TextField
from django.db.models.functions import MD5, Coalesce

from scheduler.models import Attempt, Cause, JobState, Node, Pool

FAILED = Q(stop_cause="") & (
    Q(outcome=JobState.FAILED) | Q(outcome=JobState.LOST, cause=Cause.PROCESS_LOST)
)
"""The endings that a node may be to blame for. `has_failed` is the same test, for one row."""
SUCCEEDED = Q(outcome=JobState.SUCCEEDED)

MAX_ON_NODE, MAX_ELSEWHERE, MAX_SEARCHED = 100, 1000, 50_000
MAX_COMPARED = 10_000
WITNESS_MAX_AGE = timedelta(days=1)
SIMULTANEOUS = timedelta(seconds=5)
OUTLIVED_FACTOR, OUTLIVED_MIN = 4, timedelta(seconds=10)


def has_failed(attempt: Attempt) -> bool:
    is_lost = (attempt.outcome, attempt.cause) == (JobState.LOST, Cause.PROCESS_LOST)
    return not attempt.stop_cause and (attempt.outcome == JobState.FAILED or is_lost)


class Try(NamedTuple):
    """A job's try on a single node, which has failed, has succeeded or is running."""

    job_id: int
    owner_id: int
    kind: tuple[object, str]
    outcome: str
    started_at: datetime
    until: datetime
    """When it ended, or else now."""

    @property
    def failed(self) -> bool:
        return self.outcome not in ("", JobState.SUCCEEDED)

    @property
    def took(self) -> timedelta:
        return self.until - self.started_at


@dataclass(frozen=True)
class Verdict:
    streak: Sequence[int] = ()
    """The jobs that have failed on the node in a row, if they make it suspect."""
    failed: Sequence[int] = ()
    """Those of them that prove the node broken, if there are enough."""
    witnesses: Sequence[int] = ()
    """The jobs of the same kinds that did well elsewhere."""


class Rate(NamedTuple):
    failed: int
    ended: int

    @property
    def percent(self) -> int:
        return round(100 * self.failed / self.ended)


class Rates(NamedTuple):
    here: Rate
    elsewhere: Rate


def judge(node: Node, pool: Pool, now: datetime) -> Verdict:
    """Say whether the node is in the clear, suspect or broken."""
    since_resumed = Q(started_at__gte=node.resumed_at) if node.resumed_at else Q()
    tries = _tries(node.attempts.filter(since_resumed), pool, now, MAX_ON_NODE)
    streak = _streak(tries)
    if len(in_a_row := _job_ids(streak)) < pool.quarantine_after:
        return Verdict()
    began = min(each.started_at for each in streak)
    long_enough = max(OUTLIVED_FACTOR * max(each.took for each in streak), OUTLIVED_MIN)
    if any(not t.outcome and t.started_at >= began and t.took >= long_enough for t in tries):
        return Verdict(in_a_row)

    elsewhere = _tries(_alike_elsewhere(node, pool, streak), pool, now, MAX_ELSEWHERE)
    last_failed = {t.kind: t.until for t in sorted(elsewhere, key=lambda t: t.until) if t.failed}
    only_here = [
        t for t in streak if t.kind not in last_failed or last_failed[t.kind] < t.started_at
    ]
    good = [
        each
        for each in elsewhere
        if (each.outcome == JobState.SUCCEEDED and now - each.until <= WITNESS_MAX_AGE)
        or (not each.outcome and each.took >= long_enough)
    ]
    failed, witnesses = _matched(only_here, good)
    if len({each.owner_id for each in failed}) == 1:
        # The user may have broken the script just before the failures, or fixed it just after.
        first, last = min(t.started_at for t in failed), max(t.until for t in failed)
        since = [t for t in good if t.started_at >= first - SIMULTANEOUS and t.until >= first]
        is_fixed_or_broken = len(_job_ids(_matched(failed, since)[0])) >= pool.quarantine_after
        failed, witnesses = _matched(failed, [t for t in since if t.started_at <= last])
        if is_fixed_or_broken and len(_job_ids(failed)) < pool.quarantine_after:
            return Verdict()  # The node gets the next job, which tells one from the other.
    if len(_job_ids(failed)) < pool.quarantine_after:
        return Verdict(in_a_row)
    return Verdict(in_a_row, _job_ids(failed), _job_ids(witnesses))


def rates(node: Node) -> Rates:
    """Compare the node's latest tries with those elsewhere in its pool around the same time."""
    ended = Attempt.objects.filter(FAILED | SUCCEEDED)
    own = list(ended.filter(node=node).order_by("-pk").values_list("pk", "outcome")[:MAX_ON_NODE])
    if not own:
        return Rates(Rate(0, 0), Rate(0, 0))
    around = ended.filter(pk__range=(own[0][0] - MAX_COMPARED, own[0][0] + MAX_COMPARED))
    others = around.filter(node__pool=node.pool_id).exclude(node=node)
    return Rates(
        Rate(sum(outcome != JobState.SUCCEEDED for _, outcome in own), len(own)),
        Rate(**others.aggregate(failed=Count("pk", filter=FAILED), ended=Count("pk"))),
    )


def _streak(tries: Sequence[Try]) -> list[Try]:
    """Return the failures since the last success."""
    successes = [each.until for each in tries if each.outcome == JobState.SUCCEEDED]
    last = max(successes, default=None)
    return [each for each in tries if each.failed and (last is None or each.until > last)]


def _matched(failures: Sequence[Try], good: Sequence[Try]) -> tuple[list[Try], list[Try]]:
    """Keep, of each list, the tries whose kind is also in the other."""
    kinds = {each.kind for each in failures} & {each.kind for each in good}
    return [t for t in failures if t.kind in kinds], [t for t in good if t.kind in kinds]


def _job_ids(tries: Sequence[Try]) -> list[int]:
    return sorted({each.job_id for each in tries})


def _alike_elsewhere(node: Node, pool: Pool, streak: Sequence[Try]) -> QuerySet[Attempt]:
    """Narrow the pool's recent attempts to those that may be of the streak's kinds."""
    latest = Attempt.objects.aggregate(latest=Max("pk"))["latest"]
    scope = "job__workdir__in" if pool.kind.runs_commands else "job__owner__in"
    return (
        Attempt.objects.filter(node__pool=pool, pk__gt=latest - MAX_SEARCHED)
        .filter(**{scope: {each.kind[0] for each in streak}})
        .exclude(node=node)
        # A failure on a node that is known to be broken says nothing against the job.
        .exclude(FAILED & Q(node__drained=True))
    )


def _tries(attempts: QuerySet[Attempt], pool: Pool, now: datetime, limit: int) -> list[Try]:
    """Read the latest tries.

    A job's kind is its folder and its exact command. A lease has neither, so its kind is its owner
    and its name without digits, which are usually the number of a pipeline's run.
    """
    has_command = pool.kind.runs_commands
    command = MD5(Coalesce("job__script__command", "job__command", output_field=TextField()))
    kind: tuple[Any, ...] = (
        ("job__workdir", command) if has_command else ("job__owner_id", "job__name")
    )
    telling = attempts.filter(FAILED | SUCCEEDED | Q(ended_at=None, stop_cause=""), job__nodes=1)
    rows = telling.order_by("-pk").values_list(
        "job", "job__owner", "outcome", "started_at", "ended_at", *kind
    )
    return [
        Try(
            job_id,
            owner_id,
            (scope, text if has_command else re.sub(r"\d+", "", text)),
            outcome,
            started_at,
            ended_at or now,
        )
        for job_id, owner_id, outcome, started_at, ended_at, scope, text in rows[:limit]
    ]
