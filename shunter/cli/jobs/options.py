"""The options that several commands share, and their conversion to the API's fields."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal, TypeVar, cast

import typer

from shunter.client import Client
from shunter.client.shapes import JobFields
from shunter.common import amounts
from shunter.errors import BadInput, Refused, ShunterError

T = TypeVar("T")
FLAGS = {
    "memory_mb": "--mem",
    "time_limit_s": "--time",
    "workdir": "--chdir",
    "labels": "--label",
    "not_before": "--begin",
    "after_arrays": "--after",
    "Idempotency-Key": "--key",
    "owner": "--user",
    "command": "the command",
    "sbatch": "the script",
    "metadata": "--meta",
    "grace_s": "--grace",
    "warning_before_s": "--warning-before",
    "starts_at": "--start",
    "ends_at": "--for",
}
PARSERS: dict[str, Callable[[str], object]] = {
    "memory_mb": amounts.megabytes,
    "time_limit_s": amounts.seconds,
    "not_before": amounts.moment,
    **dict.fromkeys(["warning_signal", "checkpoint_signal"], amounts.signal_number),
    "retry_on": lambda text: text.replace(",", " ").split(),
}
COMPLETION_TIMEOUT_S = 2


def _pool_names() -> list[str]:
    with suppress(ShunterError):
        return [pool["name"] for pool in Client(timeout_s=COMPLETION_TIMEOUT_S).pools()]
    return []


def _job_ids() -> list[str]:
    with suppress(ShunterError):
        return [
            str(job["id"])
            for job in Client(timeout_s=COMPLETION_TIMEOUT_S).jobs(limit=50, brief=True)
        ]
    return []


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="ID", help="The job.", autocompletion=_job_ids)]
Ids = Annotated[
    list[str],
    typer.Argument(metavar="ID", help="Jobs, or a3 for array 3.", autocompletion=_job_ids),
]
SomeIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="ID", help="Jobs, or a3 for array 3.", autocompletion=_job_ids),
]
PoolName = Annotated[
    str | None,
    typer.Option("--pool", "-p", metavar="NAME", help="The pool.", autocompletion=_pool_names),
]
Name = Annotated[str | None, typer.Option("--name", "-J", metavar="TEXT", help="The job's name.")]
Nodes = Annotated[
    int | None, typer.Option("--nodes", "-N", min=1, metavar="N", help="How many nodes.")
]
Cpus = Annotated[int | None, typer.Option("--cpus", "-c", min=1, metavar="N", help="Per node.")]
Gpus = Annotated[int | None, typer.Option("--gpus", min=0, metavar="N", help="Per node.")]
Memory = Annotated[str | None, typer.Option("--mem", metavar="SIZE", help="Per node: 512M, 4G.")]
Time = Annotated[
    str | None,
    typer.Option("--time", "-t", metavar="TIME", help="Its limit: 1h30m, 1-12:00:00."),
]
Priority = Annotated[int | None, typer.Option(metavar="N", help="Higher goes first.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="LABEL", help="Its nodes must have it. Repeatable."),
]
Preemptible = Annotated[
    bool | None, typer.Option(help="A job of higher priority may send it back to the queue.")
]
CheckpointSignal = Annotated[
    str | None, typer.Option(metavar="SIGNAL", help="Comes in place of SIGTERM if it is preempted.")
]
WarningSignal = Annotated[
    str | None, typer.Option(metavar="SIGNAL", help="Comes ahead of its limit, as USR1.")
]
WarningBefore = Annotated[
    int | None, typer.Option(min=1, metavar="SECONDS", help="How far ahead. By default, 60.")
]
OwnGrace = Annotated[
    int | None, typer.Option(min=0, metavar="SECONDS", help="From SIGTERM to SIGKILL.")
]
Link = Annotated[str | None, typer.Option(metavar="URL", help="To its pipeline's run.")]
Meta = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Shown on its page. Repeatable.")
]
NoCi = Annotated[bool, typer.Option("--no-ci", help="Take no link or metadata from CI variables.")]
Grace = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="From SIGTERM to SIGKILL.")]
NodeOfJob = Annotated[str, typer.Option(metavar="NAME", help="If not the job's first node.")]
Begin = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Not before: now+2h, 18:30, 2030-01-31T08:00.")
]
After = Annotated[
    list[str] | None, typer.Option(metavar="IDS", help="Jobs or arrays to wait for: 7,8,a3.")
]
AfterOutcome = Annotated[
    Literal["success", "failure", "any"] | None,
    typer.Option(metavar="HOW", help="Their ending: success (default), failure or any."),
]
Retries = Annotated[
    int | None, typer.Option(metavar="N", help="More tries, if it fails or is lost.")
]
RetryOn = Annotated[
    str | None, typer.Option(metavar="STATES", help="Of failed, lost, timeout and out_of_memory.")
]


def awaited(words: list[str]) -> JobFields:
    """Turn `--after` into fields. `none` waits for nothing."""
    text = ",".join(words)
    found = [] if text == "none" else read(amounts.ids, text, "--after")
    return JobFields(
        after=[each.number for each in found if not each.is_array],
        after_arrays=[each.number for each in found if each.is_array],
    )


def flag(field: str) -> str:
    """Return the option that sets an API field."""
    return FLAGS.get(field, f"--{field.replace('_', '-')}")


def fields(**typed: Any) -> JobFields:
    """Turn the options that were given into API fields, parsing sizes and times."""
    given = {name: value for name, value in typed.items() if value is not None}
    for name in given.keys() & PARSERS:
        given[name] = read(PARSERS[name], given[name], flag(name))
    return cast(JobFields, given)


def read(reader: Callable[[str], T], text: str, option: str = "") -> T:
    """Parse text, turning a ValueError into BadInput that names the option."""
    try:
        return reader(text)
    except ValueError as error:
        raise BadInput(f"{option}: {error}" if option else str(error)) from None


def job_id(text: str) -> int:
    first, *others = read(amounts.ids, text)
    if first.is_array:
        raise BadInput(f"Name one job. `shunter queue --array {text}` lists those of the array.")
    if others:
        raise BadInput("Name one job.")
    return first.number


@contextmanager
def errors_named_by_option() -> Iterator[None]:
    """Reword the server's errors to name the options that the user typed, and not API fields."""
    try:
        yield
    except Refused as refusal:
        if not refusal.faults:
            raise
        detail = " ".join(f"{flag(field)}: {text}" for field, text in refusal.faults.items())
        raise Refused(detail, refusal.status, refusal.faults) from None
