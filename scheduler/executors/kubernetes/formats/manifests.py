"""What Shunter writes to a cluster: new Jobs, merge patches and Events."""

import copy
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.executors.kubernetes.formats import affinity, demands, names, scripts
from scheduler.executors.kubernetes.formats.names import Json
from scheduler.executors.kubernetes.formats.objects import Workload

KEEP_FINISHED_S = 86_400
"""A finished Job must outlast an outage of Shunter, or how it ended would never be known."""


class Submission(NamedTuple):
    """All that a user chooses of a pod, and the grace that the pool gives it."""

    image: str
    script: str
    env: Mapping[str, str]
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int
    grace_s: int


def new_job(name: str, pool: str, asked: Submission) -> Json:
    """Return a suspended Job with a pod for each node. Shunter makes its own retries."""
    limits = {"memory": asked.memory_mb and f"{asked.memory_mb}Mi", names.GPU: asked.gpus}
    limits = {resource: str(amount) for resource, amount in limits.items() if amount}
    from_pod = {"SHUNTER_NODE": "spec.nodeName"}
    from_pod["SHUNTER_NODE_RANK"] = _annotation("batch.kubernetes.io/job-completion-index")
    env: list[Json] = [
        {"name": name, "value": _literal(value)}
        for name, value in asked.env.items()
        if name not in from_pod
    ]
    env += [{"name": n, "valueFrom": {"fieldRef": {"fieldPath": at}}} for n, at in from_pod.items()]
    container = {
        "name": "job",
        "image": asked.image,
        "command": [*scripts.interpreter(asked.script), "-c", _literal(asked.script)],
        "env": env,
        "resources": {"requests": {"cpu": str(asked.cpus)}, "limits": limits},
        "securityContext": {"allowPrivilegeEscalation": False},
    }
    pod = {
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": asked.grace_s,
        "tolerations": [{"key": names.GPU, "operator": "Exists"}] if asked.gpus else [],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
    }
    return {
        "apiVersion": names.JOBS.api_version,
        "kind": names.JOBS.kind,
        "metadata": {
            "name": name,
            "labels": {names.POOL_LABEL: pool},
            "annotations": {names.SUBMITTED: name},
        },
        "spec": {
            "suspend": True,
            "completionMode": "Indexed",
            **dict.fromkeys(["parallelism", "completions"], asked.nodes),
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": KEEP_FINISHED_S,
            "template": {"spec": pod},
        },
    }


def admission(
    raw: Json, *, key: str, job: int, nodes: Sequence[str], deadline_s: int | None
) -> Json:
    """Return the patch that unsuspends a Job or a Workflow, and confines it to the nodes."""
    if raw["kind"] == names.JOBS.kind:
        spec = {"template": _confined_template(raw, nodes)}
    else:
        spec = _confined_workflow(raw["spec"], nodes)
    return {
        "metadata": {"annotations": {names.ADMISSION: key, names.JOB: str(job)}},
        "spec": spec | {"suspend": False, "activeDeadlineSeconds": deadline_s},
    }


def withdrawal(raw: Json) -> Json:
    """Return the patch that gives a suspended Job its own affinity back, and lifts the gate."""
    pod = raw["spec"]["template"]["spec"]
    own = {"affinity": affinity.unconfining(pod), "schedulingGates": _other_gates(pod)}
    return {
        "metadata": {"annotations": {names.ADMISSION: None}},
        "spec": {"template": {"spec": own}},
    }


def ungating(raw: Json, node: str) -> Json:
    """Return the patch that hands a pod to the scheduler, for one node if any is named."""
    gates = _other_gates(raw["spec"])
    if not node:
        return {"spec": {"schedulingGates": gates}}
    return {
        "metadata": {"annotations": {names.NODE: node}},
        "spec": {"schedulingGates": gates, "affinity": affinity.pinned(raw["spec"], node)},
    }


def explanation(about: Workload, job: int, words: str) -> Json:
    annotations = {names.JOB: str(job), names.REASON: words}
    return {"metadata": {"uid": about.uid, "annotations": annotations}}


def event(about: Workload, reason: str, words: str, *, at: datetime, is_warning: bool) -> Json:
    return {
        "metadata": {"generateName": f"{about.name[:200].rstrip('.-')}-shunter-"},
        "involvedObject": {
            "apiVersion": about.resource.api_version,
            "kind": about.resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": "Warning" if is_warning else "Normal",
        "reason": reason,
        "message": words,
        "source": {"component": "shunter"},
        "count": 1,
        **dict.fromkeys(["firstTimestamp", "lastTimestamp"], f"{at:%Y-%m-%dT%H:%M:%SZ}"),
    }


def _confined_template(raw: Json, nodes: Sequence[str]) -> Json:
    """Gate the pods of a Job that has several, so that each can be given its own node."""
    pod, was_confined = raw["spec"]["template"]["spec"], names.ADMISSION in names.annotations(raw)
    gates = _other_gates(pod) + [{"name": names.GATE}] * (len(nodes) > 1)
    return {
        "spec": {
            "affinity": affinity.confined(pod, nodes, was_confined=was_confined),
            "schedulingGates": gates,
        },
    }


def _confined_workflow(spec: Json, nodes: Sequence[str]) -> Json:
    copied = copy.deepcopy(spec)
    for each in [copied, *demands.with_own_affinity(copied)]:
        each["affinity"] = affinity.confined(each, nodes)
    return {name: part for name, part in copied.items() if part != spec.get(name)}


def _other_gates(pod: Json) -> list[Json]:
    return [each for each in pod.get("schedulingGates") or () if each["name"] != names.GATE]


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables, and turns $$ into $."""
    return text.replace("$", "$$")


def _annotation(name: str) -> str:
    return f"metadata.annotations['{name}']"
