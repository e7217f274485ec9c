"""The little that Shunter keeps of a cluster's objects."""

from datetime import datetime
from typing import NamedTuple, Self

from scheduler.engine.node_rules import Taint
from scheduler.executors.kubernetes.formats import demands, names, sizes
from scheduler.executors.kubernetes.formats.demands import Demand
from scheduler.executors.kubernetes.formats.names import Json, Resource, annotations
from scheduler.executors.kubernetes.formats.sizes import Size

STATE_TAINTS = tuple(
    f"node.kubernetes.io/{each}" for each in ("not-ready", "unreachable", "unschedulable")
)
"""These repeat what a node's readiness and its cordon say."""
CANNOT_START = (
    *("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"),
    *("CreateContainerConfigError", "CreateContainerError"),
)
ARGOS_OWN_CONTAINERS = ("init", "wait")


class Node(NamedTuple):
    name: str
    allocatable: Size
    labels: tuple[str, ...]
    taints: tuple[Taint, ...]
    is_ready: bool
    is_cordoned: bool

    @classmethod
    def of(cls, raw: Json) -> Self:
        spec, status = raw.get("spec") or {}, raw.get("status") or {}
        labels = raw["metadata"].get("labels") or {}
        taints = (Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ()))
        return cls(
            name=raw["metadata"]["name"],
            allocatable=Size.of(status.get("allocatable") or {}),
            labels=tuple(sorted(f"{key}={value}" for key, value in labels.items())),
            taints=tuple(
                t for t in taints if t.effect != "PreferNoSchedule" and t.key not in STATE_TAINTS
            ),
            is_ready=_condition(raw, "Ready").get("status") == "True",
            is_cordoned=bool(spec.get("unschedulable")),
        )


class Exit(NamedTuple):
    """How a pod failed. These sort by time."""

    at: str
    code: int | None
    reason: str
    message: str


class Pod(NamedTuple):
    namespace: str
    name: str
    owner: str
    """The UID of the Job or Workflow that made it, or else its own."""
    node: str
    """The one that it is bound to, or else the one that Shunter chose for it, if any."""
    is_bound: bool
    size: Size
    is_live: bool
    """It holds its resources, or will. That includes one that is being deleted."""
    is_gated: bool
    is_deleted: bool
    stuck: str
    """Kubernetes' words for why it cannot start."""
    failure: Exit | None
    started_containers: tuple[str, ...]

    @classmethod
    def of(cls, raw: Json) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        owners = (each for each in metadata.get("ownerReferences", ()) if each.get("controller"))
        owner = next(owners, metadata)
        states = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
        hidden = ARGOS_OWN_CONTAINERS if owner.get("kind") == names.WORKFLOWS.kind else ()
        started = (s for s in states if s.get("state", {}).keys() & {"running", "terminated"})
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            owner=owner["uid"],
            node=spec.get("nodeName") or annotations(raw).get(names.NODE, ""),
            is_bound=bool(spec.get("nodeName")),
            size=sizes.of_pod(spec),
            is_live=status.get("phase") not in ("Succeeded", "Failed"),
            is_gated={"name": names.GATE} in spec.get("schedulingGates", ()),
            is_deleted="deletionTimestamp" in metadata,
            stuck=_why_stuck(raw, states) if status.get("phase") == "Pending" else "",
            failure=_failure(status, states) if status.get("phase") == "Failed" else None,
            started_containers=tuple(s["name"] for s in started if s["name"] not in hidden),
        )

    @property
    def path(self) -> str:
        return names.PODS.path(self.namespace, self.name)


class Outcome(NamedTuple):
    has_succeeded: bool
    is_past_deadline: bool
    message: str


class Workload(NamedTuple):
    """A Job or a Workflow."""

    resource: Resource
    namespace: str
    name: str
    uid: str
    pool: str
    created_at: datetime
    demand: Demand
    is_suspended: bool
    is_deleted: bool
    is_quiet: bool
    """Its controller says that it has no pod running or terminating."""
    is_ours: bool
    """Shunter made it, for a submission."""
    completions: int | None
    has_finished_pods: bool
    has_exit_handler: bool
    is_shutting_down: bool
    admission: str
    deadline_s: object
    started_at: datetime | None
    outcome: Outcome | None
    explained: tuple[str, str]
    """What its annotations give as its job and its reason."""

    @classmethod
    def of(cls, resource: Resource, raw: Json) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        given, is_job = annotations(raw), resource == names.JOBS
        return cls(
            resource=resource,
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            pool=(metadata.get("labels") or {}).get(names.POOL_LABEL, ""),
            created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
            demand=demands.of_job(raw) if is_job else demands.of_workflow(raw),
            is_suspended=spec.get("suspend") is True,
            is_deleted="deletionTimestamp" in metadata,
            is_quiet=not (status.get("active") or status.get("terminating")),
            is_ours=given.get(names.SUBMITTED) == metadata["name"],
            completions=spec.get("completions") if is_job else None,
            has_finished_pods=bool(status.get("succeeded") or status.get("failed")),
            has_exit_handler=bool(spec.keys() & {"onExit", "hooks", "workflowTemplateRef"}),
            is_shutting_down=bool(spec.get("shutdown")),
            admission=given.get(names.ADMISSION, ""),
            deadline_s=spec.get("activeDeadlineSeconds"),
            started_at=_time(status.get("startTime" if is_job else "startedAt")),
            outcome=_job_outcome(raw) if is_job else _workflow_outcome(raw),
            explained=(given.get(names.JOB, ""), given.get(names.REASON, "")),
        )

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.namespace}/{self.name}"

    @property
    def is_job(self) -> bool:
        return self.resource == names.JOBS

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)


def printable(words: object) -> str:
    """Make a cluster's words fit to store: one bounded line."""
    return "".join(c if c.isprintable() else " " for c in str(words)[:500]).strip()


def _condition(raw: Json, kind: str) -> Json:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each.get("type") == kind), {})


def _why_stuck(raw: Json, states: list[Json]) -> str:
    waiting = (each.get("state", {}).get("waiting") or {} for each in states)
    found = [each for each in waiting if each.get("reason") in CANNOT_START]
    if (scheduled := _condition(raw, "PodScheduled")).get("reason") == "Unschedulable":
        found.append(scheduled)
    return _words(found[0]) if found else ""


def _failure(status: Json, states: list[Json]) -> Exit:
    """The pod's own work comes before its sidecars, which are killed once that has ended."""
    helpers = {each["name"] for each in status.get("initContainerStatuses", ())}
    helpers.update(ARGOS_OWN_CONTAINERS)
    states = sorted(states, key=lambda each: (each["name"] in helpers, each["name"] != "main"))
    ended = [each.get("state", {}).get("terminated") or {} for each in states]
    if not (failed := [each for each in ended if each.get("exitCode")]):
        return Exit("", None, status.get("reason", ""), _words(status))
    worst = max(failed, key=lambda each: each.get("reason") == "OOMKilled")
    reason, at = worst.get("reason", ""), worst.get("finishedAt") or ""
    words = _words(status) or ("" if reason == "Error" else _words(worst))
    return Exit(at, worst["exitCode"], reason, words)


def _job_outcome(raw: Json) -> Outcome | None:
    if _condition(raw, "Complete").get("status") == "True":
        return Outcome(True, False, "")
    if (failed := _condition(raw, "Failed")).get("status") == "True":
        return Outcome(False, failed.get("reason") == "DeadlineExceeded", _words(failed))
    return None


def _workflow_outcome(raw: Json) -> Outcome | None:
    status = raw.get("status") or {}
    if (phase := status.get("phase")) not in ("Succeeded", "Failed", "Error"):
        return None
    message = printable(status.get("message") or "")
    return Outcome(phase == "Succeeded", phase != "Succeeded" and _was_overdue(raw), message)


def _was_overdue(workflow: Json) -> bool:
    """Go by the clock, since Argo may say only that a child failed. Its exit handler runs later."""
    status, deadline_s = workflow["status"], workflow["spec"].get("activeDeadlineSeconds")
    if not isinstance(deadline_s, int):
        return False
    main = (status.get("nodes") or {}).get(workflow["metadata"]["name"]) or status
    began, ended = _time(status.get("startedAt")), _time(main.get("finishedAt"))
    if began and ended:
        return (ended - began).total_seconds() >= deadline_s
    return "exceeded its deadline" in str(status.get("message"))


def _words(found: Json) -> str:
    return printable(": ".join(filter(None, [found.get("reason"), found.get("message")])))


def _time(text: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return moment if moment.tzinfo else None
