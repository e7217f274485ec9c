"""Gives jobs, attempts and events from release 0.1.0 the columns that 0011 added."""

import math
from collections import defaultdict
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db import migrations
from django.db.models import Case, Exists, F, Max, OuterRef, Q, Subquery, Sum, Value, When
from django.utils import timezone

JOBS_PER_BATCH = 5000
ENDINGS = {
    "Succeeded": "succeeded",
    "Failed": "failed",
    "Cancelled": "cancelled",
    "Timed out": "timeout",
    "Out of memory": "out_of_memory",
    "Lost": "lost",
}
"""By the words that an `ended` event began with."""
STATES = {"submitted": "queued", "started": "running", "requeued": "queued"}


def cause(state: str, is_external: Q, is_stopped_here: Q) -> Case:
    """Work a cause out from the column `state`, and from the words that `detail` had."""

    def ended(*states: str) -> Q:
        return Q(**{f"{state}__in": states})

    def says(*phrases: str) -> Q:
        return ended("lost") & Q(detail__regex="|".join(phrases))

    rules = {
        "start_failed": ended("failed") & Q(exit_code=None),
        "exited": ended("succeeded", "failed"),
        "time_limit": ended("timeout"),
        "out_of_memory": ended("out_of_memory"),
        "cancelled": ended("cancelled") & is_stopped_here,
        "node_silent": says("was silent for", "fell silent", "took the place of"),
        "not_renewed": says("did not renew"),
        "unlisted": says("stopped listing it", "does not list it"),
        "external": ended("cancelled") | (ended("lost") & is_external),
        "process_lost": ended("lost"),
    }
    return Case(*(When(rule, Value(name)) for name, rule in rules.items()), default=Value(""))


def fill_jobs(apps: Any, _: object) -> None:
    jobs, attempts, links = (
        apps.get_model("scheduler", name).objects for name in ("Job", "Attempt", "ExternalJob")
    )
    mirrored = links.filter(job=OuterRef("pk"), mirrored=True)
    may_return = Q(state="lost") & (
        Exists(attempts.filter(job=OuterRef("pk"), superseded=False, presumed_lost=True))
        | Exists(mirrored.filter(gone_at__gt=timezone.now() - timedelta(hours=1)))
    )
    is_external = Q(Exists(links.filter(job=OuterRef("pk"))))
    is_stopped_here = Q(cancel_requested=True) | ~is_external
    jobs.exclude(finished_at=None).update(
        final=Case(When(may_return, False), default=True),
        cause=cause("state", is_external, is_stopped_here),
    )
    jobs.filter(pool__executor="lease", cause="exited").update(cause="returned")

    stopped = attempts.filter(stop=True)
    failing = attempts.filter(job=OuterRef("job"), try_number=OuterRef("try_number"))
    failing = failing.exclude(outcome__in=["", "succeeded", "cancelled"]).filter(
        presumed_lost=False
    )
    stopped = stopped.filter(Q(ended_at=None) | Q(presumed_lost=True) | Q(outcome="cancelled"))
    stopped.update(stop_cause="node_silent")
    stopped.filter(Exists(failing)).update(stop_cause="peer_failed")
    stopped.filter(superseded=True, presumed_lost=True).update(stop_cause="superseded")
    stopped.filter(Q(job__cancel_requested=True) | Q(job__state="cancelled")).update(
        stop_cause="cancelled"
    )
    ended = attempts.exclude(ended_at=None)
    ended.update(cause=cause("outcome", Q(external=True), Q(external=False)))
    ended.filter(outcome="cancelled").exclude(stop_cause="").update(cause=F("stop_cause"))
    ended.filter(job__pool__executor="lease", cause="exited").update(cause="returned")
    ended.filter(job__pool__executor="lease", outcome="lost").update(cause="not_renewed")


def refund_provisional_losses(apps: Any, _: object) -> None:
    """Fair share has been charged for these, and will be again when they end for good."""
    lost = apps.get_model("scheduler.Job").objects.filter(state="lost", final=False)
    for job in lost.filter(pool__fair_share=True, attempts__isnull=False).distinct():
        pool = job.pool
        if not (job.started_at and (share := pool.shares.filter(user=job.owner_id).first())):
            continue
        totals = pool.nodes.aggregate(c=Sum("cpus"), m=Sum("memory_mb"), g=Sum("gpus"))
        parts = ((job.memory_mb or 0, totals["m"]), (job.gpus, totals["g"]))
        cpus = max(job.cpus, *(held * totals["c"] / total if total else 0 for held, total in parts))
        decay = math.log(2) / pool.fair_share_half_life_s
        ran_s = (job.finished_at - job.started_at).total_seconds()
        since_s = max((share.settled_at - job.finished_at).total_seconds(), 0)
        charged = (
            job.nodes * cpus * -math.expm1(-decay * ran_s) / decay * math.exp(-decay * since_s)
        )
        share.settled = max(share.settled - charged, 0)
        share.save(update_fields=["settled"])


def fill_events(apps: Any, _: object) -> None:
    events, jobs, attempts, nodes = (
        apps.get_model("scheduler", name).objects for name in ("Event", "Job", "Attempt", "Node")
    )
    pool_of_node = Subquery(nodes.filter(pk=OuterRef("node")).values("pool"))
    events.exclude(node=None).update(pool=pool_of_node)

    columns = ("pool_id", "from_state", "to_state", "cause", "try_number", "final")
    for low in range(0, jobs.aggregate(last=Max("pk", default=0))["last"] + 1, JOBS_PER_BATCH):
        ids = (low, low + JOBS_PER_BATCH - 1)
        rows = jobs.filter(pk__range=ids).values_list(
            "pk", "pool", "state", "cause", "final", named=True
        )
        by_id = {job.pk: job for job in rows}
        earlier = attempts.filter(job__pk__range=ids, superseded=True).exclude(cause="peer_failed")
        causes = {
            (job, number, outcome): why
            for job, number, outcome, why in earlier.values_list(
                "job", "try_number", "outcome", "cause"
            )
        }
        history = events.filter(job__pk__range=ids).order_by("job", "pk")
        alike = defaultdict(list)
        for job_id, own in groupby(
            history.values_list("pk", "job", "kind", "text", named=True), attrgetter("job")
        ):
            for pk, values in replay(by_id[job_id], list(own), causes):
                alike[values].append(pk)
        for values, pks in alike.items():
            for at in range(0, len(pks), 10_000):
                some = events.filter(pk__in=pks[at : at + 10_000])
                some.update(**dict(zip(columns, values, strict=True)))


def replay(job: Any, events: list[Any], causes: dict[Any, str]) -> Any:
    """Walk a job's events, and yield each one's id with its new columns."""
    last_ending = next((each for each in reversed(events) if each.kind == "ended"), None)
    state, try_number, stopped_by = "", 1, ""
    for event in events:
        to_state, why, is_final = state_after(event), "", False
        if event is last_ending and to_state == job.state:
            why, is_final = job.cause, job.final
        elif event.kind == "ended":
            default = "node_silent" if to_state == "lost" else ""
            why = stopped_by = causes.get((job.pk, try_number, to_state), default)
        elif event.kind == "stopping":
            why = "cancelled"
        elif event.text.startswith("Queued for try"):
            why, try_number = stopped_by, int(event.text.split()[3])
        elif event.kind == "requeued":
            why = "external" if event.text.endswith("by Slurm") else "node_silent"
        yield event.pk, (job.pool, to_state and state, to_state, why, try_number, is_final)
        state = to_state or state


def state_after(event: Any) -> str:
    if event.kind == "ended":
        return ENDINGS.get(event.text.partition(" with ")[0], "")
    if event.kind == "found":
        return "running" if event.text.startswith("Still running") else "queued"
    return STATES.get(event.kind, "")


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0011_life_cycle")]

    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (fill_jobs, refund_provisional_losses, fill_events)
    ]
