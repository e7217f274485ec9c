"""What a Job or a Workflow asks of a pool."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from core.words import listed
from scheduler.engine.node_rules import NodeRules
from scheduler.executors.kubernetes.formats import affinity, sizes
from scheduler.executors.kubernetes.formats.names import ADMISSION, GPU, Json, annotations
from scheduler.executors.kubernetes.formats.sizes import Size

T = TypeVar("T")

MAX_PODS, MAX_GPUS, MAX_INT = 10_000, 1024, 2**31 - 1
MAX_LIMIT_S = 10 * 365 * 86_400
SIZE_ANNOTATIONS = {"shunter/cpus": "cpu", "shunter/memory": "memory", "shunter/gpus": GPU}


class Demand(NamedTuple):
    pods: int = 1
    size: Size = Size()
    """Of each pod or, for a Workflow, on each node."""
    rules: NodeRules = NodeRules()
    priority: int = 0
    time_limit_s: int | None = None
    preemptible: bool = False
    sized_by: str = ""
    warnings: tuple[str, ...] = ()
    problem: str = ""
    """Why it must not be admitted as it is written."""


def of_job(raw: Json) -> Demand:
    return _checked(_job, raw)


def of_workflow(raw: Json) -> Demand:
    return _checked(_workflow, raw)


def _checked(read: Callable[[Json], Demand], raw: Json) -> Demand:
    """The API server checks no annotation, nor anything within a Workflow's spec."""
    try:
        demand = read(raw)._replace(priority=_annotated(raw, "shunter/priority", _integer, 0))
    except ValueError as error:
        return Demand(problem=str(error))
    except (AttributeError, LookupError, TypeError) as error:
        return Demand(problem=f"its spec cannot be read ({type(error).__name__}: {error})")
    if "{{" in (rules := json.dumps(demand.rules)) or "\\u0000" in rules:
        return Demand(
            problem="its selectors, affinity and tolerations must be plain, with no {{…}}"
        )
    cpus, memory_mb, gpus = demand.size.rounded_up()
    if not 0 < demand.pods <= MAX_PODS:
        return Demand(problem=f"it asks for {demand.pods:,} pods or nodes, not 1 to {MAX_PODS:,}")
    if max(cpus, memory_mb) > MAX_INT or gpus > MAX_GPUS:
        return Demand(problem="it asks for more than any node can have")
    return demand


def _job(raw: Json) -> Demand:
    spec, given = raw["spec"], annotations(raw)
    pod, pods = spec["template"]["spec"], spec.get("parallelism", 1)
    if pod.get("nodeName"):
        raise ValueError("its nodeName would pass the scheduler by; use a nodeSelector")
    conditions = affinity.conditions(pod, was_confined=ADMISSION in given)
    warnings = _uncounted([pod])
    if ignored := sorted(given.keys() & {*SIZE_ANNOTATIONS, "shunter/nodes"}):
        warnings.append(
            f"A Job is sized by its pods, so {listed(ignored, max_items=4)} is not read"
        )
    return Demand(
        pods=min(pods, spec.get("completions", pods)),
        size=sizes.of_pod(pod),
        rules=NodeRules(tuple(conditions), _in_order(affinity.tolerations(pod)), packs=True),
        time_limit_s=_limit(spec),
        preemptible=_annotated(raw, "shunter/preemptible", _boolean, False),
        sized_by="its pods' requests",
        warnings=tuple(warnings),
    )


def _workflow(raw: Json) -> Demand:
    spec, given = raw["spec"], annotations(raw)
    steps = _steps(spec)
    declared = {
        resource: _annotated(raw, name, lambda text, r=resource: Size.of({r: text}), Size())  # type: ignore[misc]
        for name, resource in SIZE_ANNOTATIONS.items()
        if name in given
    }
    size = _workflow_size(steps, declared)
    warnings = _uncounted(steps)
    if _has_hidden_steps(spec):
        hidden = "Steps from a WorkflowTemplate, or with a podSpecPatch,"
        warnings.append(f"{hidden} are placed without regard to their own selectors and affinity")
        if len(declared) < len(SIZE_ANNOTATIONS):
            declare = "Declare its size with shunter/cpus, shunter/memory and shunter/gpus"
            warnings.append(f"They cannot be sized. {declare}")
    for each in [spec, *with_own_affinity(spec)]:
        affinity.confined(each, ["any"])  # What would fail at its admission must fail now.
    if "shunter/preemptible" in given:
        warnings.append("A Workflow is never preempted")
    # All of its steps are confined to the same nodes, which must therefore suit each of them.
    conditions = [
        each for step in steps or [spec] for each in affinity.conditions(step, was_confined=False)
    ]
    tolerated = set.intersection(*map(affinity.tolerations, steps or [spec]))
    is_whole = len(declared) == len(SIZE_ANNOTATIONS) or not steps
    by_annotations = "its annotations" + ("" if is_whole else ", and else its largest step")
    return Demand(
        pods=_annotated(raw, "shunter/nodes", _integer, 1),
        size=size,
        rules=NodeRules(tuple(dict.fromkeys(conditions)), _in_order(tolerated)),
        time_limit_s=_limit(spec),
        sized_by=by_annotations if declared else "its largest step",
        warnings=tuple(warnings),
    )


def _workflow_size(steps: list[Json], declared: dict[str, Size]) -> Size:
    """Take each resource as declared, and else from the step that has most of it."""
    if len(declared) == len(SIZE_ANNOTATIONS):
        return sizes.total(declared.values())
    own = sizes.total(declared.values())
    try:
        most = sizes.largest(map(sizes.of_pod, steps))
    except ValueError as error:
        hint = "declare its size with shunter/cpus, shunter/memory and shunter/gpus"
        raise ValueError(f"in one of its steps, {error}; {hint}") from None
    amounts = zip(sizes.COUNTED, own, most, strict=True)
    return Size(*(given if name in declared else largest for name, given, largest in amounts))


def _steps(spec: Json) -> list[Json]:
    """Return a pod's spec for each template that makes a pod. A template's own choice wins."""
    found, defaults = [], spec.get("templateDefaults") or {}
    for template in templates(spec):
        kinds = (name for name in ("container", "script") if template.get(name))
        mains = [(defaults.get(name) or {}) | template[name] for name in kinds]
        mains += (template.get("containerSet") or {}).get("containers") or ()
        if mains:
            places = ("nodeSelector", "affinity", "tolerations")
            pod = {
                name: template.get(name) or defaults.get(name) or spec.get(name) for name in places
            }
            pod["containers"] = [*mains, *(template.get("sidecars") or ())]
            found.append(pod | {"initContainers": template.get("initContainers")})
    return found


def templates(spec: Json) -> list[Json]:
    """Return a Workflow's templates, also those that are written inline in a step or a task."""
    found = list(spec.get("templates") or ())
    for template in found:  # It grows meanwhile.
        found += [each["inline"] for each in _calls(template) if each.get("inline")]
    return found


def with_own_affinity(spec: Json) -> list[Json]:
    """Return the parts of a Workflow whose affinity replaces that of the whole."""
    parts = [spec.get("templateDefaults") or {}, *templates(spec)]
    return [each for each in parts if each.get("affinity")]


def _calls(template: Json) -> list[Json]:
    steps = [step for together in template.get("steps") or () for step in together]
    return [*steps, *((template.get("dag") or {}).get("tasks") or ())]


def _has_hidden_steps(spec: Json) -> bool:
    parts = [spec, *templates(spec), *(call for t in templates(spec) for call in _calls(t))]
    return any(
        each.keys() & {"workflowTemplateRef", "templateRef", "podSpecPatch"} for each in parts
    )


def _uncounted(pods: list[Json]) -> list[str]:
    names = sorted({name for pod in pods for name in sizes.uncounted(pod)})
    return [f"Shunter keeps no count of {listed(names)}, so its pods may wait for that"] * any(
        names
    )


def _limit(spec: Json) -> int | None:
    if (seconds := spec.get("activeDeadlineSeconds")) is None:
        return None
    return min(max(_integer(str(seconds)), 1), MAX_LIMIT_S)


def _annotated(raw: Json, name: str, read: Callable[[str], T], default: T) -> T:
    try:
        return read(given[name].strip()) if name in (given := annotations(raw)) else default
    except ValueError as error:
        raise ValueError(f"in its annotation {name}, {error}") from None


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
        raise ValueError(f"{text[:50]!r} is no whole number of up to nine digits")
    return int(text)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text[:50]!r} is neither true nor false")
    return text.lower() == "true"


def _in_order(found: set[T]) -> tuple[T, ...]:
    return tuple(sorted(found, key=repr))
