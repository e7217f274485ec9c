"""`shunter cancel`, `hold`, `release`, `requeue` and `signal`."""

from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Annotated, Literal, TypeVar

import typer

from core.words import counted, signal_name
from shunter.cli import terminal
from shunter.cli.jobs import following, options, wording
from shunter.client import Client
from shunter.client.shapes import Array, Job
from shunter.common import amounts
from shunter.errors import BadInput, Refused

T = TypeVar("T")
ActionResult = tuple[Sequence[Job | Array], str]
"""What was acted on as it now stands, and a sentence that reports it."""

User = Annotated[str | None, typer.Option("--user", "-u", metavar="NAME", help="Whose jobs.")]
WholeName = Annotated[
    str | None, typer.Option("--name", "-J", metavar="TEXT", help="Their whole name.")
]
State = Annotated[
    str | None, typer.Option("--state", metavar="STATE", help="queued, running or active.")
]


def cancel(
    ids: options.SomeIds = None,
    user: User = None,
    pool: options.PoolName = None,
    name: WholeName = None,
    state: State = None,
    as_json: options.Json = False,
) -> None:
    """Cancel jobs, queued or running: those that are named, or all that match at once."""
    if filters := _filters(ids, owner=user, pool=pool, name=name, state=state):
        return _for_all(Client.cancel_all, filters, "Cancelled", as_json=as_json)
    wanted, client = _read(ids or []), Client()

    def act(each: amounts.Id) -> ActionResult:
        if each.is_array:
            return [client.cancel_array(each.number)], f"Array a{each.number} is cancelled."
        job = client.cancel(each.number)
        how = "being stopped" if job["state"] == "running" else "cancelled"
        return [job], f"{wording.title(job)} is {how}."

    return _for_each(wanted, act, as_json=as_json)


def hold(
    ids: options.SomeIds = None,
    user: User = None,
    pool: options.PoolName = None,
    name: WholeName = None,
    state: State = None,
    as_json: options.Json = False,
) -> None:
    """Keep queued jobs from starting: those that are named, or all that match at once."""
    if filters := _filters(ids, owner=user, pool=pool, name=name, state=state):
        return _for_all(Client.hold_all, filters, "Held", as_json=as_json)
    return _for_queued(
        _read(ids or []), Client.hold, Client.hold_array, "is on hold", as_json=as_json
    )


def release(
    ids: options.SomeIds = None,
    user: User = None,
    pool: options.PoolName = None,
    name: WholeName = None,
    state: State = None,
    as_json: options.Json = False,
) -> None:
    """Let held jobs start: those that are named, or all that match at once."""
    if filters := _filters(ids, owner=user, pool=pool, name=name, state=state):
        return _for_all(Client.release_all, filters, "Released", as_json=as_json)
    calls = Client.release, Client.release_array
    return _for_queued(_read(ids or []), *calls, "is released", as_json=as_json)


def requeue(ids: options.Ids, as_json: options.Json = False) -> None:
    """Stop running jobs, and queue them to start again. That uses up no retry."""
    _for_running(_read(ids), Client.requeue, "is being requeued", as_json=as_json)


def signal(
    name: Annotated[str, typer.Argument(metavar="SIGNAL", help="Such as USR1, or 10.")],
    ids: options.Ids,
    to: Annotated[
        Literal["all", "handlers", "script", "steps"], typer.Option(help="Which of its processes.")
    ] = "all",
    as_json: options.Json = False,
) -> None:
    """Send a signal to running jobs."""
    number = options.read(amounts.signal_number, name)

    def send(client: Client, job_id: int) -> Job:
        return client.signal(job_id, number, to)

    done = f"is being sent {signal_name(number)}"
    _for_running(_read(ids), send, done, as_json=as_json)


def _read(words: list[str]) -> list[amounts.Id]:
    return list(dict.fromkeys(options.read(amounts.ids, " ".join(words))))


def _filters(ids: list[str] | None, **typed: str | None) -> dict[str, str]:
    filters = {name: value for name, value in typed.items() if value is not None}
    if bool(ids) == bool(filters):
        raise BadInput("Name jobs, or else choose them with --user, --pool, --name or --state.")
    return filters


def _for_all(
    call: Callable[..., int], filters: dict[str, str], done: str, *, as_json: bool
) -> None:
    with options.errors_named_by_option():
        count = call(Client(), **filters)
    said = f"{done} {counted(count, 'job')}."
    terminal.show_json({"count": count}) if as_json else terminal.show(said)


def _for_queued(
    wanted: list[amounts.Id],
    on_job: Callable[[Client, int], Job],
    on_array: Callable[[Client, int], Array],
    done: str,
    *,
    as_json: bool,
) -> None:
    client = Client()

    def act(each: amounts.Id) -> ActionResult:
        if not each.is_array:
            return [job := on_job(client, each.number)], f"{wording.title(job)} {done}."
        # They are listed first, since some will start as soon as they are released.
        queued = list(client.jobs(array=each.number, state="queued", sort="id")) if as_json else []
        on_array(client, each.number)
        now = {job["id"]: job for job in client.jobs(array=each.number)} if queued else {}
        return [now[job["id"]] for job in queued], f"Array a{each.number} {done}."

    _for_each(wanted, act, as_json=as_json)


def _for_running(
    wanted: list[amounts.Id], call: Callable[[Client, int], Job], done: str, *, as_json: bool
) -> None:
    client = Client()

    def act(job_id: int) -> ActionResult:
        return [job := call(client, job_id)], f"{wording.title(job)} {done}."

    job_ids = [each.number for each in wanted if not each.is_array]
    for array in (each for each in wanted if each.is_array):
        job_ids += [j["id"] for j in following.jobs_of(client, array) if j["state"] == "running"]
    _for_each(job_ids, act, as_json=as_json)


def _for_each(wanted: list[T], act: Callable[[T], ActionResult], *, as_json: bool) -> None:
    """Act on each in turn. A refusal does not stop the others, but makes the exit status 1."""
    answers: list[Job | Array] = []
    has_failed = False
    for each in wanted:
        try:
            answer, sentence = act(each)
        except Refused as refusal:
            if refusal.status == HTTPStatus.UNAUTHORIZED:
                raise
            terminal.print_error(refusal)
            has_failed = True
            continue
        answers += answer
        if not as_json:
            terminal.show(sentence)
    if as_json:
        terminal.show_json(answers)
    raise typer.Exit(int(has_failed))
