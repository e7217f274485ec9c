"""Where a pod may run: reading that from its spec, and narrowing it to the nodes that we chose."""

from collections.abc import Collection

from scheduler.engine.node_rules import NAME, Requirement, Term, Toleration
from scheduler.executors.kubernetes.formats.names import Json

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def conditions(spec: Json, *, was_confined: bool = False) -> list[tuple[Term, ...]]:
    """Return the conditions that the spec's selector and required affinity set."""
    found: list[tuple[Term, ...]] = []
    if selector := spec.get("nodeSelector"):
        found.append((tuple(Requirement(k, "In", (str(v),)) for k, v in sorted(selector.items())),))
    if terms := _own_terms(spec, was_confined):
        found.append(tuple(map(_term, terms)))
    return found


def tolerations(spec: Json) -> set[Toleration]:
    return {
        Toleration(
            each.get("key") or "",
            None if each.get("operator") == "Exists" else str(each.get("value") or ""),
            each.get("effect") or "",
        )
        for each in spec.get("tolerations") or ()
    }


def confined(spec: Json, nodes: Collection[str], *, was_confined: bool = False) -> Json:
    """Return the spec's affinity, narrowed to the nodes. A field's requirement takes one name."""
    own = _own_terms(spec, was_confined) or [{}]
    return _with_terms(spec, [_on(node, term) for node in sorted(set(nodes)) for term in own])


def unconfining(spec: Json) -> Json:
    """Return the merge patch of the affinity that undoes `confined`."""
    own = _own_terms(spec, was_confined=True)
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": own} if own else None}}


def pinned(spec: Json, node: str) -> Json:
    """Return a gated pod's affinity, narrowed to one node. Its terms may only be added to."""
    return _with_terms(spec, [_on(node, term) for term in _terms(spec) or [{}]])


def _terms(spec: Json) -> list[Json]:
    required = ((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(REQUIRED) or {}
    return list(required.get("nodeSelectorTerms") or ())


def _own_terms(spec: Json, was_confined: bool) -> list[Json]:
    """Return the terms as the object's author wrote them, before any earlier admission."""
    if not was_confined:
        return _terms(spec)
    own: list[Json] = []
    for term in _terms(spec):
        without = term | {"matchFields": (term.get("matchFields") or [])[:-1]}
        if (bare := {name: part for name, part in without.items() if part}) and bare not in own:
            own.append(bare)
    return own


def _term(raw: Json) -> Term:
    parts = [*(raw.get("matchExpressions") or ()), *(raw.get("matchFields") or ())]
    return tuple(
        Requirement(
            str(each["key"]), str(each["operator"]), tuple(map(str, each.get("values", ())))
        )
        for each in parts
    )


def _on(node: str, term: Json) -> Json:
    name = {"key": NAME, "operator": "In", "values": [node]}
    return term | {"matchFields": [*(term.get("matchFields") or ()), name]}


def _with_terms(spec: Json, terms: list[Json]) -> Json:
    affinity = spec.get("affinity") or {}
    of_nodes = (affinity.get("nodeAffinity") or {}) | {REQUIRED: {"nodeSelectorTerms": terms}}
    return affinity | {"nodeAffinity": of_nodes}
