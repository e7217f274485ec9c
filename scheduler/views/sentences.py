"""The plain sentences that pages lead with."""

from collections.abc import Sequence

from django.contrib.humanize.templatetags.humanize import ordinal
from django.db.models import Max
from django.utils import timezone
from django.utils.text import capfirst

from core.parts import RoleStatus
from core.services import pulses
from core.words import counted, duration, listed, signal_name
from scheduler.engine.aging import DEFAULT_PRIORITY, reaches_at
from scheduler.forecasting.estimates import Start
from scheduler.models import Cause, DispatchState, Job, JobState, Node
from scheduler.models.states import EVICTION_CAUSES
from scheduler.queries import snapshots
from scheduler.queries.load import Gauge, Load
from scheduler.queries.status import Backend
from topology.fabric.hostlist import fold


def why_it_waits(job: Job, position: int | None, roots: Sequence[int]) -> str:
    if job.held and (its := job.kubernetes_object) and its.problem:
        return f"It is held until its {its.kind} is corrected."
    if (reason := job.shown_reason) is None:
        return "It is queued, and the scheduler is about to look at it."
    if reason.is_external:
        place = f"It is {_nth(position)} in line: " if position else ""
        return f"{place}{reason.message}." if place else f"{capfirst(reason.message)}."
    if position is None or reason.code != "priority":
        return reason.meaning.describe(reason.message, _nth(position) if position else "")
    ahead = job.pool.jobs.in_line().filter(effective_priority__gt=job.effective_priority).count()
    running = listed([f"job {job_id}" for job_id in roots], max_items=2)
    until = f", and ultimately waits for {running}" if roots else ""
    behind = f"behind {counted(ahead, 'job')} of higher priority"
    return f"It is {_nth(position)} in line, {behind}{until}."


def how_it_goes(job: Job, *, with_detail: bool) -> str:
    """Describe a job that has left the queue. The detail may quote its command or its folder."""
    start, end = job.started_at or job.submitted_at, job.finished_at or timezone.now()
    took = duration((end - start).total_seconds())
    detail = f": {job.detail}" if job.detail and (with_detail or job.is_mirrored) else ""
    where = fold(dict.fromkeys(attempt.node_name for attempt in job.placement))
    if own := job.pool.kind.describe(job, where, took, detail):
        return own
    match job.state:
        case JobState.RUNNING if job.cancel_requested:
            return f"It has been cancelled, and is being stopped on {where}."
        case JobState.RUNNING if making_way := _making_way(job):
            return making_way
        case JobState.RUNNING if stuck := _stuck_on(job):
            return f"It is placed on {stuck.name}, which cannot start it yet: {stuck.fault}."
        case JobState.RUNNING:
            return f"It has been running on {where} for {took}."
        case JobState.SUCCEEDED:
            return f"It succeeded after {took}{detail}."
        case JobState.FAILED if job.signal:
            return f"It was killed by {signal_name(job.signal)} after {took}{detail}."
        case JobState.FAILED if job.exit_code is None:
            return f"It {job.detail}." if detail else "It could not start."
        case JobState.FAILED:
            return f"It failed with exit code {job.exit_code} after {took}{detail}."
        case JobState.CANCELLED if job.started_at:
            return f"It was cancelled after running for {took}{detail}."
        case JobState.CANCELLED:
            return f"It was cancelled after waiting for {took}{detail}."
        case JobState.TIMEOUT:
            return f"It was stopped at its time limit of {duration(job.time_limit_s or 0)}."
        case JobState.OUT_OF_MEMORY:
            return f"It was killed for its memory after {took}{detail}."
        case JobState.LOST if not job.final:
            return f"It is lost for now{detail}."
        case JobState.LOST:
            return f"It is lost{detail}."
    return f"It ended after {took}: {job.get_state_display().lower()}{detail}."


def what_aging_will_do(job: Job) -> str:
    pool, now = job.pool, timezone.now().timestamp()
    if job.external_job:
        return ""
    if job.priority != DEFAULT_PRIORITY:
        return "Only a job at priority 0 ages, so this one stays where it is."
    [seen], rules = snapshots.of_jobs([job]), snapshots.rules(pool)
    # Jobs that age were here first and stay ahead, so only fixed priorities can be overtaken.
    fixed = pool.jobs.in_line().exclude(priority=DEFAULT_PRIORITY)
    rival = fixed.aggregate(top=Max("priority"))["top"]
    if rival is not None and rival > job.effective_priority:
        if (when := reaches_at(seen, rules, rival)) is None:
            return (
                f"Aging stops at {pool.aging_cap}, so it will never be enough against priority "
                f"{rival}. This job waits for as long as such jobs keep coming."
            )
        return f"In {duration(when - now)} it reaches {rival}, the highest fixed priority in line."
    if (when := reaches_at(seen, rules, job.effective_priority + 1)) is None:
        return f"It has reached the cap of {pool.aging_cap}, and ages no further."
    return f"It gains its next point in {duration(when - now)}, up to {pool.aging_cap}."


def how_the_node_stands(node: Node, running: int, gauges: Sequence[Gauge]) -> str:
    held = [
        f"{g.used:,} of its {g.total:,} {g.label}"
        for g in gauges
        if g.used and g.resource != "memory_mb"
    ]
    who = f"{counted(running, 'job')} hold{'s' * (running == 1)}" if running else "Jobs hold"
    load = f"{who} {listed(held)}." if held else "No job is on it."
    now = timezone.now()
    if not node.is_up and node.last_seen_at:
        silent = duration((now - node.last_seen_at).total_seconds())
        return f"It is down, and was last heard {silent} ago."
    if not node.is_up:
        return f"It is down{', until a worker of this name joins' * node.pool.kind.nodes_join}."
    if node.drained:
        return (
            f"It is {'quarantined' if node.quarantined else 'drained'}, and gets no new job. {load}"
        )
    if node.resetting_until and node.resetting_until > now:
        left = duration((node.resetting_until - now).total_seconds())
        return f"It is being reset, and gets no new job for {left}, or until it is ready. {load}"
    return load if held or node.fault else "It is up, and free."


def how_the_pool_stands(load: Load, first: Job | None) -> str:
    if not load.nodes and load.pool.paused:
        return f"It is paused: {load.pool.paused}."
    if not load.nodes and not load.pool.cluster:
        return "It has no nodes yet, so no job can start."
    if not load.nodes and load.pool.cluster and not load.pool.cluster.seen_at:
        return f"{load.pool.kind.system} has not been read yet."
    counts = how_many(load.running, load.queued)
    if load.suspended:
        counts = f"{load.pool.kind.system} has suspended {counted(load.suspended, 'job')}. {counts}"
    if first:
        return f"{counts} First in line is job {first.pk}."
    stuck = "That one cannot" if load.queued == 1 else "None of those can"
    return f"{counts} {stuck} start as things stand." if load.queued else counts


def how_many(running: int, queued: int) -> str:
    if not running and not queued:
        return "Nothing is running or waiting."
    runs = (
        f"{counted(running, 'job')} {'is' if running == 1 else 'are'}" if running else "Nothing is"
    )
    waits = f"{queued:,} {'is' if queued == 1 else 'are'}" if queued else "none is"
    return f"{runs} running, and {waits} waiting."


def how_your_jobs_stand(running: int, queued: int, soonest: tuple[int, Start] | None) -> str:
    counts = [(running, "running"), (queued, "waiting")]
    parts = [f"{counted(count, 'job')} {verb}" for count, verb in counts if count]
    if not parts:
        return "You have no job running or waiting."
    if soonest is None:
        return f"You have {listed(parts)}."
    job_id, start = soonest
    verb = "likely" if start.is_likely else "expected"
    return f"You have {listed(parts)}. Of those, job {job_id} is {verb} to start {start.when}."


def how_the_service_stands(
    backends: Sequence[Backend], parts: Sequence[RoleStatus], loads: Sequence[Load], nodes_down: int
) -> str:
    down = [f"the {each.label.lower()}" for each in backends if each.error]
    down += [f"the {each.role} worker" for each in parts if each.last_heard and not each.hosts]
    down += [counted(nodes_down, "node")] if nodes_down else []
    pools = [each.pool for each in loads]
    found = [f"Down: {listed(down, max_items=10)}."] if down else []
    if not pulses.scheduler_is_running():
        found.append("No job starts.")
    if failing := [pool.name for pool in pools if pool.cycle_error]:
        found.append(f"Cycles fail in {listed(failing)}.")
    if paused := [pool.name for pool in pools if pool.paused]:
        found.append(f"Paused: {listed(paused)}.")
    if stale := {str(pool.cluster) for pool in pools if pool.cluster and pool.cluster.is_stale}:
        found.append(f"The queue of {listed(sorted(stale))} is out of date.")
    if absent := [each.role for each in parts if not each.last_heard]:
        found.append(f"Not started: {listed(absent, max_items=10)}.")
    return " ".join(found) or "Everything is running."


def why_it_came_back(job: Job) -> str:
    """Say so if a queued job was stopped through no fault of its own."""
    last = [each for each in job.attempts.all() if each.try_number == job.try_number - 1]
    for part in last:
        if part.cause == Cause.PREEMPTED:
            return f"It was preempted for job {part.preempted_for}, and has kept its age."
        if part.cause in (Cause.MAINTENANCE, Cause.NODE_UNHEALTHY, Cause.STUCK):
            return f"{part.get_cause_display()}, so it was queued again and has kept its age."
    return ""


def _making_way(job: Job) -> str:
    for part in job.attempts.all():
        if part.is_open and part.stop_by and part.stop_cause in EVICTION_CAUSES:
            what = f"job {part.preempted_for}" if part.preempted_for else "maintenance"
            left = duration((part.stop_by - timezone.now()).total_seconds())
            return f"It is making way for {what}, and has {left} left to save its work."
    return ""


def _stuck_on(job: Job) -> Node | None:
    undelivered = job.attempts.current().filter(delivery=DispatchState.SENT)
    return Node.objects.filter(attempts__in=undelivered).exclude(fault="").first()


def _nth(number: int) -> str:
    return {1: "first", 2: "second", 3: "third"}.get(
        number
    ) or f"{number:,}{str(ordinal(number))[-2:]}"
