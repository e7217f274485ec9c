"""Which mail is due: from events, and from how the active jobs stand."""

from collections.abc import Iterable, Iterator
from functools import cache

from django.db.models import Count, Max, Min, QuerySet
from django.utils import timezone

from core.batches import batches
from core.words import duration
from notifications.models import Delivery, default_mail_types
from scheduler.models import Cause, Event, EventKind, Job, JobState, Node
from scheduler.models.states import RETRYABLE
from scheduler.queries import idle_gpus
from scheduler.sbatch import mail_types
from scheduler.sbatch.mail_types import MailType

ARRAY_ENDED = "ARRAY_END"
EVENT_KINDS = (EventKind.STARTED, EventKind.REQUEUED)
"""Besides final endings, only these can lead to a mail."""
NEVER_STARTING = ("never_fits", "dependency_never")
ALIKE = ("owner_id", "pool_id", "array_id", "mail_type")
SHARES_OF_LIMIT = {
    MailType.TIME_LIMIT_90: 0.9,
    MailType.TIME_LIMIT_80: 0.8,
    MailType.TIME_LIMIT_50: 0.5,
}
WATCHED = (
    *("name", "mail_type", "sbatch", "nodes", "gpus", "array", "array_index"),
    *("try_number", "state", "external__mirrored"),
    *("started_at", "time_limit_s", "pool__executor", "owner__email", "owner__is_active"),
    "owner__mail_choice__mail_types",
)


def wanted(job: Job) -> set[MailType]:
    """Return the occasions on which its owner wants mail about the job."""
    if not (job.owner and job.owner.is_active and job.owner.email):
        return set()
    if job.mail_type:
        return mail_types.read(job.mail_type)
    if job.pool.kind.passes_on_sbatch and "mail-type" in (job.sbatch or {}):
        return set()  # Slurm sends it.
    if choice := getattr(job.owner, "mail_choice", None):
        return set(map(MailType, choice.mail_types))
    # Whoever submits straight to Slurm has its --mail-type, and may never have heard of Shunter.
    return set() if job.is_mirrored else set(map(MailType, default_mail_types()))


def of_events(events: Iterable[Event]) -> list[Delivery]:
    found, endings_of = [], cache(_final_endings)
    for event in events:
        if not (job := event.job) or not (types := wanted(job)):
            continue
        if event.kind == EventKind.STARTED and MailType.BEGIN in types:
            found.append(_mail(job, MailType.BEGIN, "has started", event.pk))
        elif event.kind == EventKind.REQUEUED and MailType.REQUEUE in types:
            how = "was preempted" if event.cause == Cause.PREEMPTED else "was queued again"
            found.append(_mail(job, MailType.REQUEUE, how, event.pk))
        elif event.final and _is_mailed_per_array(job):
            endings, last_id = endings_of(job.array_id)
            if any(types & _types_of_ending(state) for state in endings):
                found.append(_mail(job, ARRAY_ENDED, f"has ended: {_tally(endings)}", last_id))
        elif event.final and types & _types_of_ending(event.to_state):
            type_ = MailType.FAIL if event.to_state in RETRYABLE else MailType.END
            found.append(_mail(job, type_, f"has ended: {JobState(event.to_state).label.lower()}"))
        elif event.final and event.cause == Cause.PREEMPTED and MailType.REQUEUE in types:
            found.append(_mail(job, MailType.END, "was preempted, and will not run again"))
    return found


def of_active_jobs() -> list[Delivery]:
    """Return the warnings that no event marks, less those that have been given."""
    mailable = Job.objects.filter(owner__is_active=True).exclude(owner__email="")
    related = ("pool", "external", "owner__mail_choice")
    jobs = mailable.select_related(*related).only(*WATCHED).order_by("-id")
    running = list(jobs.running())
    warnings = (*_never_starting(jobs), *_near_their_limit(running), *_with_idle_gpus(running))
    found = {each.key: each for each in warnings}
    for keys in batches(list(found)):
        for key in Delivery.objects.filter(key__in=keys).values_list("key", flat=True):
            del found[key]
    return list(found.values())


def _never_starting(jobs: QuerySet[Job]) -> Iterator[Delivery]:
    """Yield a mail for each job that can never start.

    Jobs are checked by group, since those that want no mail come up again in every pass.
    """
    told = Delivery.objects.filter(type=MailType.INVALID_DEPEND).exclude(job=None)
    # Nothing fits a pool that has no nodes yet, but that passes.
    stuck = jobs.filter(reason__code__in=NEVER_STARTING, pool__in=Node.objects.values("pool"))
    groups = stuck.order_by().values(*ALIKE).annotate(first=Min("pk")).values("first")
    for first in jobs.filter(pk__in=groups):
        if MailType.INVALID_DEPEND not in wanted(first):
            continue
        alike = stuck.filter(**{name: getattr(first, name) for name in ALIKE})
        untold = alike.exclude(pk__in=told.values("job"))
        for job in [first] if _is_mailed_per_array(first) else untold:
            yield _mail(job, MailType.INVALID_DEPEND, "can never start")


def _near_their_limit(running: Iterable[Job]) -> Iterator[Delivery]:
    for job in running:
        if not (job.started_at and job.time_limit_s):
            continue
        ran_s, types = (timezone.now() - job.started_at).total_seconds(), wanted(job)
        for type_, share in SHARES_OF_LIMIT.items():
            if type_ in types and ran_s >= share * job.time_limit_s:
                what = f"has used {share:.0%} of its limit of {duration(job.time_limit_s)}"
                yield _mail(
                    job, type_, what, f"{job.started_at.timestamp():.0f}:{job.time_limit_s}"
                )
                break


def _with_idle_gpus(running: Iterable[Job]) -> Iterator[Delivery]:
    jobs = {job.pk: job for job in running if job.gpus and MailType.IDLE_GPU in wanted(job)}
    gpus = {pk: job.gpus * job.nodes for pk, job in jobs.items()}
    for pk in idle_gpus.at_present(gpus, timezone.now().timestamp()):
        yield _mail(jobs[pk], MailType.IDLE_GPU, "leaves its GPUs idle", jobs[pk].try_number)


def _mail(job: Job, type_: str, what: str, occasion: object = "") -> Delivery:
    """Describe a mail. A job sends one of a type for each `occasion`, and an array one in all."""
    key, title = f"job:{job.pk}:{type_}:{occasion}", f"Job {job.pk}"
    if _is_mailed_per_array(job):
        key, title = f"array:{job.array_id}:{type_}", f"A job of array {job.array_id}"
    if type_ == ARRAY_ENDED:  # It ends again after each rerun of its failures.
        key, title = f"{key}:{occasion}", f"Array {job.array_id}"
    summary = " ".join(f"{title} {job.name and f'({job.name})'} {what}".split())
    return Delivery(key=key, user=job.owner, job=job, type=type_, summary=summary)


def _is_mailed_per_array(job: Job) -> bool:
    return bool(job.array_id) and MailType.ARRAY_TASKS not in wanted(job)


def _types_of_ending(state: str) -> set[MailType]:
    failed = {MailType.FAIL} if state in RETRYABLE else set()
    return {MailType.END, *failed, *[MailType.TIME_LIMIT] * (state == JobState.TIMEOUT)}


def _final_endings(array_id: int) -> tuple[dict[str, int], int]:
    """Count an array's jobs by state once all have ended for good, and give the newest's id."""
    jobs = Job.objects.filter(array=array_id).order_by()
    if jobs.filter(final=False).exists():
        return {}, 0
    by_state = jobs.values_list("state").annotate(Count("pk")).order_by("state")
    return dict(by_state), jobs.aggregate(last=Max("pk"))["last"]


def _tally(endings: dict[str, int]) -> str:
    return ", ".join(f"{n:,} {JobState(state).label.lower()}" for state, n in endings.items())
