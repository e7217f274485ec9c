"""`shunter change`, `cancel`, `hold`, `release`, `requeue` and `signal`."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Literal, TypeVar

import typer

from shunter.cli import terminal
from shunter.cli.jobs import options, wording
from shunter.client import Client
from shunter.client.shapes import Array, Job
from shunter.common import amounts
from shunter.errors import BadInput, Refused

T = TypeVar("T")
ActionResult = tuple[Job | Array, str]
"""The server's response, and a sentence that reports it."""


def change(
    job: options.JobId,
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    begin: options.Begin = None,
    as_json: options.Json = False,
) -> None:
    """Change a queued job, as `why` may suggest."""
    given = options.fields(
        pool=pool,
        name=name,
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
        not_before=begin,
    )
    if not given:
        raise BadInput("Say what to change, such as `--time 30m`.")
    with options.errors_named_by_option():
        changed = Client().change(options.job_id(job), **given)
    if as_json:
        terminal.show_json(changed)
    else:
        terminal.show(f"{wording.title(changed)} now asks {wording.request(changed)}.")


def cancel(ids: options.Ids, as_json: options.Json = False) -> None:
    """Cancel jobs, queued or running."""
    wanted, client = _read(ids), Client()

    def act(each: amounts.Id) -> ActionResult:
        if each.is_array:
            return client.cancel_array(each.number), f"Array a{each.number} is cancelled."
        job = client.cancel(each.number)
        how = "being stopped" if job["state"] == "running" else "cancelled"
        return job, f"{wording.title(job)} is {how}."

    _for_each(wanted, act, as_json=as_json)


def hold(ids: options.Ids, as_json: options.Json = False) -> None:
    """Keep queued jobs from starting. They block nobody meanwhile."""
    _for_jobs(_read(ids), "queued", Client.hold, "is on hold", as_json=as_json)


def release(ids: options.Ids, as_json: options.Json = False) -> None:
    """Let held jobs start."""
    _for_jobs(_read(ids), "queued", Client.release, "is released", as_json=as_json)


def requeue(ids: options.Ids, as_json: options.Json = False) -> None:
    """Stop running jobs, and queue them to start again. That uses up no retry."""
    _for_jobs(_read(ids), "running", Client.requeue, "is being requeued", as_json=as_json)


def signal(
    name: Annotated[str, typer.Argument(metavar="SIGNAL", help="Such as USR1, or 10.")],
    ids: options.Ids,
    to: Annotated[
        Literal["all", "script", "steps"], typer.Option(help="Which of its processes.")
    ] = "all",
    as_json: options.Json = False,
) -> None:
    """Send a signal to running jobs."""
    number = options.read(amounts.signal_number, name)

    def send(client: Client, job_id: int) -> Job:
        return client.signal(job_id, number, to)

    done = f"is being sent {wording.signal_name(number)}"
    _for_jobs(_read(ids), "running", send, done, as_json=as_json)


def _read(words: list[str]) -> list[amounts.Id]:
    return list(dict.fromkeys(options.read(amounts.ids, " ".join(words))))


def _for_jobs(
    wanted: list[amounts.Id],
    state: str,
    call: Callable[[Client, int], Job],
    done: str,
    *,
    as_json: bool,
) -> None:
    """Act on the jobs that are named, and on those of an array that are in the state."""
    client, job_ids = Client(), []
    for number, is_array in wanted:
        if is_array:
            found = client.jobs(array=client.array(number)["id"], state=state, sort="id")
            job_ids += [job["id"] for job in found]
        else:
            job_ids.append(number)

    def act(job_id: int) -> ActionResult:
        return (job := call(client, job_id)), f"{wording.title(job)} {done}."

    _for_each(job_ids, act, as_json=as_json)


def _for_each(wanted: list[T], act: Callable[[T], ActionResult], *, as_json: bool) -> None:
    """Act on each in turn. A refusal does not stop the others, but makes the exit status 1."""
    answers = []
    for each in wanted:
        try:
            answer, sentence = act(each)
        except Refused as refusal:
            if refusal.status == HTTPStatus.UNAUTHORIZED:
                raise
            terminal.print_error(refusal)
            continue
        answers.append(answer)
        if not as_json:
            terminal.show(sentence)
    if as_json:
        terminal.show_json(answers)
    raise typer.Exit(int(len(answers) < len(wanted)))
