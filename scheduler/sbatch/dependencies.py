"""Slurm's job ids, and the value of `--dependency`."""

import re
from typing import NamedTuple

SINGLETON, SAME_INDEX = "singleton", "aftercorr"
OUTCOMES = {
    "after": "start",
    "afterany": "any",
    "afterok": "success",
    "afternotok": "failure",
    SAME_INDEX: "success",
}


class JobId(NamedTuple):
    """`12` or `12_3`. The id of an array's first job stands for the whole array."""

    number: int
    task: int | None = None
    is_array_id: bool = False
    """It was written as Shunter's own commands write an array: `a3`."""

    def __str__(self) -> str:
        index = "" if self.task is None else f"_{self.task}"
        return f"{'a' * self.is_array_id}{self.number}{index}"


def job_id(text: str) -> JobId:
    if not (found := re.fullmatch(r"(a|#|)([0-9]{1,18})(?:_(?:\*|([0-9]{1,9})))?", text)):
        raise ValueError(f"{text!r} is not a job's id. Write 12, or 12_3 for a task of an array.")
    return JobId(int(found[2]), int(found[3]) if found[3] else None, found[1] == "a")


class Term(NamedTuple):
    kind: str
    job: JobId | None = None
    """None for `singleton`."""


class Dependency(NamedTuple):
    terms: list[Term]
    needs_all: bool


def read(value: str) -> Dependency:
    """Parse `afterok:1:2,afterany:3`, in which all must hold, or the same with `?` for any."""
    if "," in value and "?" in value:
        raise ValueError("Join its parts with either , or ?, and not both.")
    terms, kind = [], "afterany"
    for clause in filter(None, re.split("[,?]", value)):
        if clause.lower() == SINGLETON:
            terms.append(Term(SINGLETON))
            continue
        named, has_kind, ids = clause.partition(":")
        # A bare id, as in `afterok:1,2`, goes on with the kind before it.
        kind, ids = (named.lower(), ids) if has_kind else (kind, clause)
        if kind not in OUTCOMES:
            raise ValueError(f"Shunter has no {kind}. It has {', '.join(OUTCOMES)} and singleton.")
        if "+" in ids:
            raise ValueError(f"Shunter cannot keep the delay in {clause}.")
        terms += [Term(kind, job_id(each)) for each in ids.split(":")]
    return Dependency(terms, needs_all="?" not in value)
