import re
import shlex
from collections import defaultdict
from datetime import datetime
from typing import Any

from django import template
from django.db.models import Count, Min
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from core import words
from scheduler.engine import codes
from scheduler.engine.plugins.dependency import VERBS
from scheduler.engine.words import RESOURCES, amount
from scheduler.models import (
    Attempt,
    Cause,
    Job,
    JobState,
    MaintenanceWindow,
    Node,
    NodeState,
    Pool,
    Reason,
)
from scheduler.queries.free_capacity import Free
from scheduler.sbatch.options import Options, as_arguments
from topology.fabric.hostlist import fold

register = template.Library()

MAX_LINKED_NODES = 16
MAX_ANNOUNCED = 3
STOPS: dict[str, str] = {
    Cause.PREEMPTED: "Preempted",
    Cause.MAINTENANCE: "Stopped for maintenance",
    Cause.REQUEUED: "Requeued",
    Cause.NODE_UNHEALTHY: "Node unhealthy",
}


@register.inclusion_tag("scheduler/_trouble.html")
def trouble(pool: Pool | None = None) -> dict[str, Any]:
    """Show what is wrong with the pool, or with any, and what maintenance is coming."""
    pools = {each.pk: each for each in ([pool] if pool else Pool.objects.select_related("cluster"))}
    down = Node.objects.filter(pool__in=pools, state=NodeState.DOWN).order_by("pool")
    sums = down.values_list("pool").annotate(Count("pk"), Min("name"), Min("pk"))
    clusters = {each.cluster: each.kind for each in pools.values() if each.cluster}
    windows = MaintenanceWindow.objects.not_over().filter(pool__in=pools).select_related("pool")
    return {
        "windows": windows[:MAX_ANNOUNCED],
        "stale": [(cluster, kind) for cluster, kind in clusters.items() if cluster.is_stale],
        "paused": [each for each in pools.values() if each.paused],
        "failing": [each for each in pools.values() if each.cycle_error],
        "down": [(pools[pool_id], *figures) for pool_id, *figures in sums],
    }


@register.filter
def size(job: Job) -> str:
    parts = [words.counted(job.cpus, "CPU")]
    parts += [words.memory(job.memory_mb)] if job.memory_mb else []
    parts += [words.counted(job.gpus, "GPU")] if job.gpus else []
    # A Job's pods may share a node.
    unit = "" if job.nodes > 1 and isinstance(job, Job) and job.is_adopted else " nodes"
    return (f"{job.nodes:,}{unit} × " if job.nodes > 1 else "") + ", ".join(parts)


@register.filter
def lent(node: Node) -> str:
    return words.listed(
        [amount(*pair) for pair in zip(RESOURCES, node.lent, strict=True) if pair[1]]
    )


@register.filter
def free_amounts(free: Free) -> str:
    """Word what is free, the scarcest first. Memory is rounded, since it is a sum of leftovers."""
    parts = [words.counted(free.gpus, "GPU")] if free.gpus else []
    parts += [words.counted(free.cpus, "CPU")]
    parts += [words.size(free.memory_mb * 1024)] if free.memory_mb else []
    return words.listed(parts)


@register.filter
def reason_label(code: str | None) -> str:
    return codes.get(code).label if code else "Just arrived"


@register.filter
def state_label(state: str) -> str:
    return str(JobState(state).label)


@register.filter
def how_it_ended(attempt: Attempt) -> str:
    """A try that was stopped in order to run again is stored as cancelled, which would mislead."""
    return STOPS.get(attempt.cause) or attempt.get_outcome_display()


register.filter(words.signal_name)


@register.filter
def shortened(job: Job, length: int) -> str:
    """Cut a job's title in its name, so that its id and its index both stay."""
    index = "" if job.array_index is None else f"[{job.array_index}]"
    return Truncator(str(job).removesuffix(index)).chars(length - len(index)) + index


@register.filter
def in_words(reason: Reason | None) -> str:
    """Word a reason for a page. That of strict priority is fixed for programs, and reads badly."""
    if reason and reason.code == "priority" and not reason.is_external:
        return f"behind {words.counted(reason.blocked_by_count, 'job')} of higher priority"
    return reason.message if reason else "just arrived"


@register.filter
def span(start: datetime, end: datetime | None = None) -> str:
    return words.duration(((end or timezone.now()) - start).total_seconds())


@register.filter
def time_left(end: datetime) -> str:
    return span(timezone.now(), end)


@register.filter
def places(job: Job) -> list[SafeString]:
    """Return a line for each set of its nodes on which it has the same GPUs."""
    hosts = defaultdict(list)
    for attempt in (placement := job.placement):
        hosts[() if job.pool.kind.runs_images else tuple(attempt.gpus)].append(attempt.node_name)
    linked = [each.node_name for each in placement] if len(placement) <= MAX_LINKED_NODES else []
    ids = dict(job.pool.nodes.filter(name__in=linked).values_list("name", "pk"))

    def links(parts: list[str]) -> str:
        names = list(dict.fromkeys(parts))
        if not ids.keys() >= set(names):
            return fold(names)
        pages = ((reverse("node", args=[ids[name]]), name) for name in names)
        return format_html_join(", ", '<a href="{}">{}</a>', pages)

    return [
        format_html("{}, GPU{} {}", links(names), pluralize(gpus), ", ".join(map(str, gpus)))
        if gpus
        else format_html("{}", links(names))
        for gpus, names in hosts.items()
    ]


@register.filter
def pairs(mapping: dict[str, str] | None) -> list[tuple[str, str]]:
    """Return the items, sorted. In a template, a key called `items` would hide the method."""
    return sorted((mapping or {}).items())


@register.filter
def some_jobs(ids: list[int]) -> str:
    return words.listed([f"job {job_id}" for job_id in ids], max_items=5)


@register.filter
def dependency(job: Job) -> str:
    stored = job.conditions or {
        "need": "all",
        "of": [{"outcome": job.after_outcome, "jobs": job.after}],
    }
    by_outcome = defaultdict[str, list[int]](list)
    for condition in stored["of"]:
        by_outcome[condition["outcome"]] += condition["jobs"]
    clauses = [f"{some_jobs(ids)}, which must {VERBS[how]}" for how, ids in by_outcome.items()]
    return ("" if stored["need"] == "all" else "Any one of: ") + "; ".join(clauses)


@register.filter
def as_sbatch_arguments(options: Options) -> str:
    return shlex.join(as_arguments(options))


@register.filter
def link_jobs(sentence: str) -> SafeString:
    def link(match: re.Match[str]) -> str:
        return format_html('<a href="{}">{}</a>', reverse("job", args=[match[1]]), match[0])

    return mark_safe(re.sub(r"\bjob ([0-9]{1,18})\b", link, escape(sentence)))
