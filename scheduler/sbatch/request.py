"""From sbatch's options to a job's fields, all but its size and its dependencies."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from scheduler.sbatch import dependencies, mail_types, values
from scheduler.sbatch.directives import Directives
from scheduler.sbatch.options import (
    IGNORED,
    MEMORY,
    ONLY_IN_SLURM,
    REFUSED,
    BadValue,
    Notice,
    Options,
)
from scheduler.sbatch.sizes import Sizes
from scheduler.sbatch.values import get
from shunter.common import amounts
from shunter.common.gpu_types import gpu_label

DEFAULT_OUTPUTS = DEFAULT_OUTPUT, DEFAULT_ARRAY_OUTPUT = "slurm-%j.out", "slurm-%A_%a.out"
RETRIES_ON_REQUEUE = 5
HINTS = {
    **dict.fromkeys(["nice", "priority"], "give the job a priority in Shunter"),
    **dict.fromkeys(["profile", "acctg-freq"], "Shunter profiles every job by itself"),
    "kill-on-invalid-dep": "a job whose dependency can never be met waits, and says so",
}
READERS = {
    "name": ("job-name", values.text),
    "workdir": ("chdir", values.text),
    "time_limit_s": ("time", amounts.seconds),
    "not_before": ("begin", amounts.moment),
    "array": ("array", values.text),
    "held": ("hold", lambda text: True),
    "exclusive": ("exclusive", lambda text: True),
    "exclude": ("exclude", lambda text: text if values.hosts(text) else ""),
    "nodelist": ("nodelist", lambda text: text if values.hosts(text) else ""),
}


def pool(options: Options) -> str | None:
    return get(options, "partition", lambda text: values.text(text).split(",")[0])


def fields(options: Options, *, passed_on: bool) -> dict[str, Any]:
    """Return the fields that the options set. Raises BadValue for any that cannot be kept.

    `passed_on` says whether the job goes to a real Slurm.
    """
    if refused := options.keys() & REFUSED.values:
        raise BadValue(min(refused), "Shunter has nothing like it, and the job depends on it.")
    get(options, "signal", values.warning_signal)
    get(options, "open-mode", values.appends)
    get(options, "dependency", dependencies.read)

    found: dict[str, Any] = {
        name: get(options, option, reader)
        for name, (option, reader) in READERS.items()
        if option in options
    }
    if labels := _labels(options, passed_on=passed_on):
        found["labels"] = labels
    if not passed_on and (words := mail_types.known(options.get("mail-type", ""))):
        found["mail_type"] = ",".join(words)
    if may_requeue(options) and "requeue" in options:
        found |= {"retries": RETRIES_ON_REQUEUE, "retry_on": ["lost"]}
    return found


def option_for(field: str) -> str:
    return READERS[field][0] if field in READERS else "constraint"


def may_requeue(options: Options) -> bool:
    given = [option for option in options if option in ("requeue", "no-requeue")]
    return given[-1:] != ["no-requeue"]


def label_choices(options: Options) -> list[list[str]]:
    """Return the parts of `--constraint` that a node can meet with any of several labels."""
    return [each for each in get(options, "constraint", values.constraint) or [] if len(each) > 1]


def with_default_output(options: Options, *, is_array: bool) -> dict[str, str]:
    return {"output": DEFAULT_ARRAY_OUTPUT if is_array else DEFAULT_OUTPUT, **options}


def exported(options: Options) -> list[str]:
    """Return the items of `--export`: `ALL` or `NONE`, names, and `NAME=VALUE`."""
    items = re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", options.get("export") or "ALL")
    return [re.sub(r"""^([^=]*=)(["'])(.*)\2$""", r"\1\3", each) for each in items]


def line_notices(lines: Directives) -> list[Notice]:
    """Return a warning for each line that was not read, or not all of it."""
    ignored = [n._replace(text=f"Ignored a part of this line: {n.text}.") for n in lines.unreadable]
    return sorted([*ignored, *lines.skipped], key=lambda each: each.line)


def notices(options: Options, given: Mapping[str, Any], *, passed_on: bool) -> Iterator[Notice]:
    """Yield a warning for each option, or part of one, that has no effect."""
    for option in options:
        if option in IGNORED.values:
            yield _ignored(option, HINTS.get(option, "Shunter has nothing like it"))
        elif option in ONLY_IN_SLURM.values and not passed_on:
            yield _ignored(option, "only a Slurm pool takes it")
    if not passed_on and (unknown := mail_types.unknown(options.get("mail-type", ""))):
        yield _ignored("mail-type", "Shunter sends no such mail", ", ".join(unknown))
    if others := options.get("partition", "").split(",")[1:]:
        yield _ignored("partition", "a job has one pool", ", ".join(others))
    if (named := pool(options)) and str(given.get("pool", named)) != named:
        yield _ignored("partition", f"the job goes to {given['pool']}")
    if (gres := get(options, "gres", values.gres)) and gres.others and not passed_on:
        yield _ignored("gres", "Shunter counts only GPUs", ", ".join(gres.others))
    for option in (of_memory := [each for each in MEMORY if each in options])[1:]:
        yield _ignored(option, f"--{of_memory[0]} is given too")
    sizes = Sizes(options, given)
    fewest = sizes.node_range and "nodes" not in given and sizes.node_range.fewest
    if fewest and sizes.tasks and fewest > sizes.tasks:
        yield Notice(f"It gets no more nodes than it has tasks: {sizes.tasks}.", "nodes")


def _labels(options: Options, *, passed_on: bool) -> list[str]:
    kind = Sizes(options).gpu_type
    if passed_on and values.has_choices(options.get("constraint", "")):
        return []  # Slurm gets it as it is written.
    parts = get(options, "constraint", values.constraint) or []
    required = [each[0] for each in parts if len(each) == 1]
    return [*required, gpu_label(kind)] if kind and not passed_on else required


def _ignored(option: str, why: str, part: str = "") -> Notice:
    return Notice(f"Ignored {part and f'{part} in '}--{option}: {why}.", option)
